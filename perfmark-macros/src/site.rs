//! A site's static, and the expressions that start its task.

use crate::fragments::Written;
use crate::limit::Limits;
use crate::tags::{self, Tag, located_at, ungrouped};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Expr;
use syn::parse::ParseStream;
use syn::spanned::Spanned;

/// Items have no hygiene, so the static has a name that no user writes.
pub fn reference() -> TokenStream {
    quote!(&__PERFMARK_SITE)
}

pub fn is_on() -> TokenStream {
    quote!(__PERFMARK_SITE.is_on())
}

/// Calls this method of `Started` if the site is on. Only then are the arguments evaluated.
pub fn started_if_on(private: &TokenStream, method: TokenStream, arguments: TokenStream) -> TokenStream {
    let word = local("word");
    quote!((match __PERFMARK_SITE.word() {
        #private::Some(#word) => #private::Started::#method(#word, #arguments),
        #private::None => #private::Started::OFF,
    }))
}

/// A local that the user's code cannot see.
pub fn local(name: &str) -> Ident {
    Ident::new(&format!("__perfmark_{name}"), Span::mixed_site())
}

/// A name is any constant text.
pub fn parse_name(input: ParseStream<'_>) -> syn::Result<Expr> {
    const ADVICE: &str = "a name is constant text, such as \"db.query\"";
    let name: Expr = input.parse().map_err(|error| syn::Error::new(error.span(), ADVICE))?;
    let is_local = |ident: &Ident| ident.to_string().starts_with(char::is_lowercase);
    let varies = match ungrouped(&name) {
        Expr::Lit(literal) => !matches!(literal.lit, syn::Lit::Str(_)),
        Expr::Path(path) => path.path.get_ident().is_some_and(is_local),
        Expr::Macro(call) => call.mac.path.is_ident("format"),
        _ => true,
    };
    if varies {
        let message = format!("{ADVICE}; a part that varies goes in a tag, or in a macro's `sub: value`");
        return Err(syn::Error::new_spanned(name, message));
    }
    Ok(name)
}

pub enum Name<'a> {
    Given(&'a Expr),
    /// The function's own, to which the runtime adds its type.
    Function(&'a Ident),
}

/// All that is recorded when a site's task or event begins.
pub struct Site<'a> {
    /// The path of `perfmark::__private`.
    pub private: TokenStream,
    pub sub: Option<&'a Written>,
    pub tags: &'a [Tag],
    pub limits: &'a Limits,
}

impl Site<'_> {
    /// The items that declare and register the site. `place` is where it is said to be, by default
    /// where the macro is called.
    pub fn declare(
        &self,
        kind: &str,
        name: Name<'_>,
        place: Option<Span>,
        later_keys: &[&str],
    ) -> TokenStream {
        let (private, kind) = (&self.private, Ident::new(kind, Span::call_site()));
        let keys: Vec<&str> =
            self.tags.iter().map(|tag| &*tag.key).chain(later_keys.iter().copied()).collect();
        let place = match place.map(Span::unwrap).map(|place| (place.file(), place.line() as u32)) {
            Some((file, line)) => quote!(::core::module_path!(), #file, #line),
            None => quote!(::core::module_path!(), ::core::file!(), ::core::line!()),
        };
        let (marker, site) = match name {
            Name::Given(name) => {
                (None, quote!(new(#private::SiteKind::#kind, #name, #private::None, #place, &[#(#keys),*])))
            }
            Name::Function(name) => {
                let name = syn::ext::IdentExt::unraw(name).to_string();
                let with_keys = (!keys.is_empty()).then(|| quote!(.with_keys(&[#(#keys),*])));
                let marker = quote!(
                    enum __PerfmarkHere {}
                );
                (Some(marker), quote!(of_function::<__PerfmarkHere>(#name, #place) #with_keys))
            }
        };
        let with_limit = self.limits.named().next().map(|_| quote!(.with_limit()));
        quote! {
            #marker
            static __PERFMARK_SITE: #private::Callsite = #private::Callsite::#site #with_limit;
            #private::submit! { #private::Registration(&__PERFMARK_SITE) }
        }
    }

    pub fn has_entry(&self) -> bool {
        self.sub.is_some() || !self.tags.is_empty()
    }

    /// The two arguments for the sub-name and the tags.
    pub fn entry(&self) -> TokenStream {
        let (private, values) = (&self.private, tags::values(self.tags, &self.private));
        match self.sub {
            Some(sub) => {
                let borrow = quote_spanned!(located_at(sub.span())=> &(#sub));
                quote!(#private::sub_name(#borrow), #values)
            }
            None => quote!(#private::None, #values),
        }
    }

    /// The state of a future that has recorded nothing yet. `placed` may adapt the expression of each limit.
    pub fn new_future_task(&self, placed: impl Fn(TokenStream) -> TokenStream) -> TokenStream {
        let (private, site) = (&self.private, reference());
        let limits = self.limits.named().map(|(name, limit)| {
            let limit = placed(limit.duration(private));
            quote!(.#name(#limit))
        });
        quote!(#private::FutureTask::new(#site) #(#limits)*)
    }

    /// Starts the task and gives its guard.
    pub fn guard(&self) -> TokenStream {
        let (private, site) = (&self.private, reference());
        let started = if self.has_entry() {
            started_if_on(private, quote!(with), self.entry())
        } else if self.limits.named().next().is_some() {
            quote!(#private::Started::plain(#site))
        } else {
            return quote!(#private::task(#site));
        };
        // The limits are evaluated first, so that their cost is not the task's.
        let [slow, stuck] = self.limits.durations(private);
        let slow_guard = quote!(#private::slow_guard(#site, #slow, #started));
        match self.limits {
            Limits { stuck: Some(_), .. } => quote!(#private::stuck_guard(#stuck, #slow_guard)),
            Limits { slow: Some(_), .. } => slow_guard,
            _ => quote!(#private::Started::guard(#started)),
        }
    }

    /// The state of a future whose sub-name, tags and link are recorded now.
    pub fn future_task(&self, is_linked: bool) -> TokenStream {
        let (private, task) = (&self.private, self.new_future_task(|limit| limit));
        if !self.has_entry() && !is_linked {
            return task;
        }
        let (is_on, entry) = (is_on(), self.entry());
        quote!(if #is_on { #task.declare(#entry) } else { #private::FutureTask::off() })
    }
}
