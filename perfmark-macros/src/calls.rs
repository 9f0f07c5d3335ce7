//! The function-like macros.

use crate::body::{Body, braces};
use crate::fragments::Written;
use crate::item::{as_block, is_punct};
use crate::limit::{Limit, Limits};
use crate::site::{self, Name, Site, local};
use crate::tags::{self, Tag, located_at, ungrouped};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, Expr, Token};

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let mut input = input.into_iter();
    let (which, krate) = (input.next().map(|word| word.to_string()).unwrap_or_default(), input.next());
    let private = quote!(#krate::__private);
    let expand = |input: ParseStream<'_>| match &*which {
        "task" => Ok(Arguments::named(input, Takes::Tags, private)?.task()),
        "event" => Ok(Arguments::named(input, Takes::Tags, private)?.event()),
        "task_async" => Ok(Arguments::named(input, Takes::Future, private)?.future(false)),
        "linked_async" => Ok(Arguments::named(input, Takes::Future, private)?.future(true)),
        "task_stream" => Ok(Arguments::named(input, Takes::Stream, private)?.stream()),
        "linked" => Arguments::named(input, Takes::Closure, private)?.linked(),
        "then" => then(input, private),
        "counter" => counter(input, private),
        _ => tag(input, private),
    };
    expand.parse2(input.collect())
}

/// What a macro takes last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Tags,
    Future,
    Stream,
    Closure,
}

impl Takes {
    fn is_polled(self) -> bool {
        matches!(self, Self::Future | Self::Stream)
    }
}

struct Arguments {
    private: TokenStream,
    name: Expr,
    sub: Option<Written>,
    limits: Limits,
    tags: Vec<Tag>,
    /// The future, stream or closure.
    last: Option<Written>,
}

fn next_is(input: ParseStream<'_>, word: &str) -> bool {
    input.cursor().ident().is_some_and(|(ident, _)| ident == word)
}

/// `stuck` is a valid key, and stays a tag whatever its value. Only a time in quotes makes it a limit too.
fn stuck_limit(input: ParseStream<'_>) -> Option<Limit> {
    let ahead = next_is(input, "stuck").then(|| input.fork())?;
    ahead.parse::<Ident>().and_then(|_| ahead.parse::<Token![=]>()).ok()?;
    ahead.parse().ok().filter(Limit::is_text)
}

impl Arguments {
    fn bare(name: Expr, private: TokenStream) -> Self {
        Self { private, name, sub: None, limits: Limits::default(), tags: Vec::new(), last: None }
    }

    fn named(input: ParseStream<'_>, takes: Takes, private: TokenStream) -> syn::Result<Self> {
        let mut arguments = Self::bare(site::parse_name(input)?, private);
        while !input.is_empty() {
            let is_last = takes != Takes::Tags && input.parse::<Option<Token![;]>>()?.is_some();
            if !is_last {
                input.parse::<Token![,]>()?;
            }
            if takes != Takes::Tags && (is_last || only_one_expression_is_left(input)) {
                arguments.last = Some(input.parse()?);
                input.parse::<Option<Token![,]>>()?;
                break;
            }
            if !input.is_empty() && !input.peek(Token![;]) {
                arguments.parse_one(input, takes)?;
            }
        }
        tags::check(&arguments.tags, &[])?;
        match takes {
            Takes::Future if arguments.last.is_none() => Err(input.error("write the future last")),
            Takes::Stream if arguments.last.is_none() => Err(input.error("write the stream last")),
            _ => Ok(arguments),
        }
    }

    fn parse_one(&mut self, input: ParseStream<'_>, takes: Takes) -> syn::Result<()> {
        let is_sub = next_is(input, "sub") && input.peek2(Token![:]) && !input.peek2(Token![::]);
        let is_slow = next_is(input, "slow") && input.peek2(Token![=]) && !input.peek2(Token![==]);
        if takes.is_polled()
            && let Some(limit) = stuck_limit(input)
        {
            self.limits.stuck = Some(limit);
        }
        if !is_sub && !is_slow {
            return input.parse().map(|tag| self.tags.push(tag));
        }
        let word: Ident = input.parse()?;
        input.parse::<TokenTree>()?;
        if is_slow && !takes.is_polled() {
            let message = "only `#[traced]`, `task_async!`, `task_stream!` and `linked_async!` take a `slow` limit; \
                           for a tag of that name, write `\"slow\" = value`";
            return Err(Error::new(word.span(), message));
        }
        let is_repeated = if is_sub {
            self.sub.replace(input.parse()?).is_some()
        } else {
            self.limits.slow.replace(input.parse()?).is_some()
        };
        if is_repeated { Err(Error::new(word.span(), format!("`{word}` is given twice"))) } else { Ok(()) }
    }

    /// The site, and the items that declare it.
    fn site(&self, kind: &str) -> (Site<'_>, TokenStream) {
        // In a call that starts with `$crate`, errors would point at the whole macro, not at a tag.
        let (private, alias) = (&self.private, quote!(__perfmark));
        let sub = self.sub.as_ref();
        let site = Site { private: alias.clone(), sub, tags: &self.tags, limits: &self.limits };
        let kind = if sub.is_some() && kind != "Linked" { "SubNamed" } else { kind };
        let items = site.declare(kind, Name::Given(&self.name), None, &[]);
        (site, quote!(use #private as #alias; #items))
    }

    fn task(&self) -> TokenStream {
        let (site, items) = self.site("Task");
        let guard = site.guard();
        quote!({ #items #guard })
    }

    fn event(&self) -> TokenStream {
        let (site, items) = self.site("Event");
        let (private, reference, is_on, entry) =
            (&site.private, site::reference(), site::is_on(), site.entry());
        quote!({ #items if #is_on { #private::event(#reference, #entry); } })
    }

    /// The future stands outside any block, so that its temporaries live as long as without the macro.
    fn future(&self, is_linked: bool) -> TokenStream {
        let (site, items) = self.site(if is_linked { "Linked" } else { "Task" });
        let (private, task, future) = (&self.private, site.future_task(is_linked), &self.last);
        quote!(#private::traced_into({ #items #task }, #future))
    }

    fn stream(&self) -> TokenStream {
        let (site, items) = self.site("Task");
        let (private, task, stream) = (&self.private, site.future_task(false), &self.last);
        quote!(#private::traced_stream({ #items #task }, #stream))
    }

    /// `{ let link = send(); |inputs| { let guard = start(tags, link); body } }`
    ///
    /// The closure stays a literal, so that the compiler infers its signature, kind and captures.
    fn linked(&self) -> syn::Result<TokenStream> {
        let closure = match self.last.as_ref().map(|last| ungrouped(&last.parsed)) {
            Some(Expr::Closure(closure)) if closure.asyncness.is_none() => closure,
            Some(Expr::Closure(closure)) => {
                let message = "write `|| linked_async!(\"name\", async { .. })` for an async closure";
                return Err(Error::new(closure.asyncness.span(), message));
            }
            other => {
                let span = other.map_or_else(Span::call_site, Spanned::span);
                return Err(Error::new(
                    span,
                    "`linked!` takes a closure literal last, such as `move || work(job)`",
                ));
            }
        };
        let mut head: Vec<TokenTree> = self.last.iter().flat_map(|last| last.tokens.clone()).collect();
        let bars: Vec<usize> = (0..head.len()).filter(|&at| is_punct(&head[at], '|')).collect();
        let block = match (ungrouped(&closure.body), head.last().and_then(as_block)) {
            (Expr::Block(body), Some(block)) if body.label.is_none() => head.pop().map(|_| block),
            _ => None,
        };
        // In parentheses, since a body that starts with `match` would otherwise become a statement.
        let block = block.unwrap_or_else(|| {
            let body = head.split_off(bars[1] + 1);
            braces(closure.inputs_end.span, quote!((#(#body)*)))
        });
        let (site, items) = self.site("Linked");
        let (private, reference, entry) = (&site.private, site::reference(), site.entry());
        let (link, high, low, guard) = (local("link"), local("high"), local("low"), local("guard"));
        let sent = quote!(#private::send_from(#reference));
        let (send, received) = if closure.capture.is_some() {
            (quote!(let #link = #sent;), quote!(#link))
        } else {
            // Capturing through a reference needs the rules of edition 2021, which go by this span.
            head[bars[0]].set_span(located_at(closure.inputs_begin.span));
            (quote!(let (#high, #low) = #private::spell(#sent);), quote!(#private::unspell(&*#high, &*#low)))
        };
        let started = site::started_if_on(private, quote!(linked), quote!(#entry, #received));
        let start = quote!(let #guard = #private::Started::guard #started;);
        let body = Body::new(&block);
        let body = body.outer(body.after(start));
        Ok(quote!({ #items #send #(#head)* #body }))
    }
}

fn only_one_expression_is_left(input: ParseStream<'_>) -> bool {
    let ahead = input.fork();
    let is_tag = |expression: Expr| matches!(expression, Expr::Assign(_));
    ahead.parse().is_ok_and(|expression| !is_tag(expression)) && {
        _ = ahead.parse::<Option<Token![,]>>();
        ahead.is_empty()
    }
}

fn then(input: ParseStream<'_>, private: TokenStream) -> syn::Result<TokenStream> {
    let task: Written = input.parse()?;
    if matches!(task.parsed, Expr::Lit(_)) || input.parse::<Token![,]>().is_err() {
        return Err(Error::new_spanned(task, "write `then!(task, \"next\")`, with the guard from `task!`"));
    }
    let arguments = Arguments::named(input, Takes::Tags, private)?;
    let (site, items) = arguments.site("Task");
    let (private, reference, is_on, entry) = (&site.private, site::reference(), site::is_on(), site.entry());
    let (guard, borrow) = (local("guard"), quote_spanned!(located_at(task.span())=> &(#task)));
    let mut call = quote!(#private::then(#guard, #reference, #private::None));
    if site.has_entry() {
        call =
            quote!(if #is_on { #private::then(#guard, #reference, #private::Some((#entry))) } else { #call });
    }
    Ok(quote!({ #items let #guard: &#private::TaskGuard = #borrow; #call }))
}

fn counter(input: ParseStream<'_>, private: TokenStream) -> syn::Result<TokenStream> {
    let name = site::parse_name(input)?;
    input
        .parse::<Token![,]>()
        .map_err(|_| Error::new_spanned(&name, "write `counter!(\"name\", number)`"))?;
    let number: Written = input.parse()?;
    input.parse::<Option<Token![,]>>()?;
    let arguments = Arguments::bare(name, private);
    let (site, items) = arguments.site("Counter");
    let (private, reference, is_on) = (&site.private, site::reference(), site::is_on());
    let borrow = quote_spanned!(located_at(number.span())=> &(#number));
    Ok(quote!({ #items if #is_on { #private::counter(#reference, #borrow); } }))
}

fn tag(input: ParseStream<'_>, private: TokenStream) -> syn::Result<TokenStream> {
    let tags: Vec<Tag> = input.parse_terminated(syn::parse::Parse::parse, Token![,])?.into_iter().collect();
    if tags.is_empty() {
        return Err(input.error("write `tag!(key = value)`"));
    }
    tags::check(&tags, &[])?;
    let arguments = Arguments { tags, ..Arguments::bare(syn::parse_quote!(""), private) };
    let (site, items) = arguments.site("Tags");
    let (private, reference, is_on) = (&site.private, site::reference(), site::is_on());
    let values = tags::values(site.tags, private);
    Ok(quote!({ #items if #is_on { #private::tag(#reference, 0, #values); } }))
}
