//! The attribute on a function: choosing the least intrusive expansion that records its work.

mod async_trait;
mod exits;
mod future;
mod params;
mod recursion;
mod result;
mod returned;
mod returns;

use crate::body::{Body, may_exit};
use crate::fragments::protect_deeply;
use crate::item::{Item, any_token, is_punct, is_word};
use crate::options::Options;
use crate::site::{Name, Site, local};
use crate::{Mode, tags};
use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use recursion::Callees;
use returns::{Returns, may_be_alias, mentions_work};
use syn::{Error, Signature};

pub fn expand(options: &Options, item: &Item, mode: Mode) -> syn::Result<TokenStream> {
    let (name, block) = match traceable(item) {
        Ok(parts) => parts,
        Err(_) if options.inherited => return Ok(item.tokens()),
        Err(error) => return Err(error),
    };
    if mode == Mode::Unrecorded
        && options.is_empty()
        && !any_token(item.header().to_vec(), &|token| is_word(token, "impl"))
    {
        return Ok(item.tokens());
    }
    check_options(options, item)?;
    let body = Body::new(&block);
    let is_plain = options.tags.is_empty()
        && options.ret.or(options.err).or(options.future).or(options.stream).is_none()
        && item.qualifier("async").is_none()
        && !mentions_work(item)
        && body.tail_box_pin().is_none();
    let signature = (!is_plain).then(|| parse_signature(item)).transpose()?;
    let patterns = if options.tags.is_empty() { Vec::new() } else { async_trait::patterns(&body) };
    let moved: Vec<Ident> = patterns.iter().flat_map(params::names_in).collect();
    let tags = signature
        .as_ref()
        .map_or(Ok(Vec::new()), |signature| params::resolve(&options.tags, signature, &moved))?;
    let tags_inside = tags.iter().any(|tag| moved.iter().any(|name| mentions(&tag.value, &name.to_string())));
    let result_keys: Vec<&str> =
        [options.ret.map(|_| "ret"), options.err.map(|_| "err")].into_iter().flatten().collect();
    tags::check(&tags, &result_keys)?;

    let krate = &options.krate;
    let site = Site { private: quote!(#krate::__private), sub: None, tags: &tags, limits: &options.limits };
    let naming = options.name.as_ref().map_or(Name::Function(&name), Name::Given);
    let items = site.declare("Task", naming, Some(name.span()), &result_keys);
    let mut function = Function { options, item, site, header: item.header().to_vec(), body, tags_inside };
    let content = match &signature {
        _ if mode == Mode::Unrecorded && !function.expansion_may_not_compile(signature.as_ref()) => {
            function.type_checked()
        }
        None => function.returning_value(),
        Some(signature) => function.by_signature(signature),
    };
    function.hide_canonical_body(&name);
    Ok(item.with_body(function.header, function.body.outer(quote!(#items #content))))
}

fn check_options(options: &Options, item: &Item) -> syn::Result<()> {
    let advice = match (item.qualifier("async"), options.ret.or(options.err)) {
        (Some(_), _) => {
            "an `async fn` is traced as a future: remove `stream`, and put `task_stream!` around what it returns"
        }
        (None, Some(_)) => "a stream has no result to tag: remove `ret` and `err`",
        (None, None) => return Ok(()),
    };
    options.stream.map_or(Ok(()), |span| Err(Error::new(span, advice)))
}

fn traceable(item: &Item) -> syn::Result<(Ident, Group)> {
    if let Some(span) = item.qualifier("const") {
        return Err(Error::new(span, "a `const fn` cannot be traced: remove `const`, or trace its caller"));
    }
    if let Some(span) = item.attribute("naked") {
        return Err(Error::new(span, "a naked function cannot be traced: trace its caller"));
    }
    item.name().zip(item.body()).ok_or_else(|| {
        let span = item.rest.last().map_or_else(Span::call_site, TokenTree::span);
        Error::new(span, "this function has no body to trace: put `#[traced]` on its implementation")
    })
}

/// From `fn` on: the qualifiers before it do not matter.
fn parse_signature(item: &Item) -> syn::Result<Signature> {
    syn::parse2(protect_deeply(item.header()[item.keyword..].to_vec()))
}

struct Function<'a> {
    options: &'a Options,
    item: &'a Item,
    site: Site<'a>,
    header: Vec<TokenTree>,
    body: Body,
    /// They use names that only the returned future has.
    tags_inside: bool,
}

impl Function<'_> {
    /// Then it is emitted without `record` too, so that both modes accept the same programs.
    fn expansion_may_not_compile(&self, signature: Option<&Signature>) -> bool {
        let is_opaque = signature.is_some_and(|signature| {
            matches!(Returns::of(&signature.output), Returns::ImplFuture(_) | Returns::ImplStream(_))
        });
        self.tags_result()
            || self.tags_inside
            || self.options.future.or(self.options.stream).is_some()
            || signature.is_some_and(|signature| self.returns_closure(signature))
            || self.options.limits.named().any(|(_, limit)| !limit.is_text())
            || is_opaque && self.body.tail_async_block().is_none() && may_exit(&self.body.statements)
    }

    fn by_signature(&mut self, signature: &Signature) -> TokenStream {
        let returns = Returns::of(&signature.output);
        if self.item.qualifier("async").is_some() {
            let may_wait = any_token(self.body.statements.clone(), &|token| {
                is_word(token, "await") || is_punct(token, '!')
            });
            let stays_in_place = self.returns_closure(signature) && !may_wait && !self.tags_result();
            return if stays_in_place { self.guarded() } else { self.asynchronous(signature, &returns) };
        }
        let is_opaque =
            matches!(returns, Returns::ImplFuture(_) | Returns::ImplStream(_) | Returns::ImplOther);
        if self.options.stream.is_some() {
            return match returns {
                Returns::ImplStream(traits) => self.returning_stream(signature, &traits),
                _ if is_opaque => self.returning_stream(signature, &[]),
                _ => self.returning_boxed(signature),
            };
        }
        if let Some(wrapped) = self.with_tail_wrapped(&returns) {
            return wrapped;
        }
        let is_future = self.options.future.is_some();
        match returns {
            Returns::ImplFuture(_) if !is_future && self.may_return_own_call(signature, Callees::Obvious) => {
                self.guarded()
            }
            Returns::ImplFuture(output) => self.returning_future(signature, output),
            _ if is_future && is_opaque => self.returning_future(signature, None),
            Returns::ImplStream(traits)
                if !self.tags_result() && !self.may_return_own_call(signature, Callees::Possible) =>
            {
                self.returning_stream(signature, &traits)
            }
            _ if is_future => self.returning_boxed(signature),
            Returns::BoxedFuture(_) | Returns::MaybeFuture => self.returning_boxed(signature),
            Returns::Value if self.body.tail_box_pin().is_some() && !mentions(&signature.output, "impl") => {
                self.returning_boxed(signature)
            }
            Returns::Never => self.guarded(),
            _ if self.tags_result() && self.may_return_box() => self.returning_boxed(signature),
            _ if self.tags_result() => self.with_result(signature),
            _ => self.returning_value(),
        }
    }

    fn returning_value(&mut self) -> TokenStream {
        if self.may_return_box() { self.returning_named() } else { self.guarded() }
    }

    /// Asking the compiler takes time, so it is spared where the answer is plain.
    fn may_return_box(&self) -> bool {
        may_be_alias(self.item) && !self.body.ends_with_struct()
    }

    /// `{ if false { check(tags) } body }`
    fn type_checked(&self) -> TokenStream {
        let guard = self.site.guard();
        self.body.after(quote!(if false { let _ = #guard; }))
    }

    /// `{ let guard = start(tags); body }`
    fn guarded(&self) -> TokenStream {
        let (name, guard) = (local("guard"), self.site.guard());
        self.body.after(quote!(let #name = #guard;))
    }

    /// Moved into an inner block, the closure would not learn its parameters' types from the `impl Fn`.
    fn returns_closure(&self, signature: &Signature) -> bool {
        self.body.ends_with_closure() && mentions(&signature.output, "impl")
    }

    fn tags_result(&self) -> bool {
        self.options.ret.or(self.options.err).is_some()
    }

    /// Clippy demands one exact body of `clone` and `partial_cmp`, and excuses an unused type parameter
    /// only with an empty body. It spares a function that comes from a macro, which it tells by the
    /// first token. An `allow` would collide with the user's `forbid`.
    fn hide_canonical_body(&mut self, name: &Ident) {
        let mentions = |word| any_token(self.body.statements.iter().cloned(), &|token| is_word(token, word));
        let is_canonical = match self.body.statements.len() {
            0 => self.header.get(self.item.keyword + 2).is_some_and(|token| is_punct(token, '<')),
            count => name == "clone" && count == 2 || name == "partial_cmp" && mentions("cmp"),
        };
        if is_canonical {
            let first = &mut self.header[0];
            first.set_span(first.span().located_at(Span::call_site()));
        }
    }
}

fn mentions(tokens: &impl ToTokens, word: &str) -> bool {
    any_token(tokens.to_token_stream(), &|token| is_word(token, word))
}
