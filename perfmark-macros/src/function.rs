//! The attribute on a function.

use crate::body::{Body, async_block_at_end, braces, may_exit};
use crate::fragments::{is_fragment, protect_deeply};
use crate::item::{Item, any_token, is_punct, is_word, with_content};
use crate::options::Options;
use crate::params::{self, Moved};
use crate::returns::{Returns, mentions_future};
use crate::site::{self, Name, Site, local};
use crate::tags::{self, located_at};
use crate::{Mode, exits};
use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, Signature, Type};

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
    let body = Body::new(&block);
    let is_plain = options.tags.is_empty()
        && options.ret.or(options.err).is_none()
        && item.qualifier("async").is_none()
        && !mentions_future(item.header())
        && body.tail_box_pin().is_none();
    let signature = (!is_plain).then(|| parse_signature(item)).transpose()?;
    let tags =
        signature.as_ref().map_or(Ok(Vec::new()), |signature| params::resolve(&options.tags, signature))?;
    let result_keys: Vec<&str> =
        [options.ret.map(|_| "ret"), options.err.map(|_| "err")].into_iter().flatten().collect();
    tags::check(&tags, &result_keys)?;

    let krate = &options.krate;
    let site =
        Site { private: quote!(#krate::__private), sub: None, tags: &tags, slow: options.slow.as_ref() };
    let naming = options.name.as_ref().map_or(Name::Function(&name), Name::Given);
    let items = site.declare("Task", naming, Some(name.span()), &result_keys);
    let mut function = Function { options, item, site, header: item.header().to_vec(), body };
    let content = match &signature {
        _ if mode == Mode::Unrecorded && !function.expansion_may_not_compile(signature.as_ref()) => {
            function.type_checked()
        }
        None => function.guarded(),
        Some(signature) => function.by_signature(signature),
    };
    function.hide_canonical_body(&name);
    Ok(item.with_body(function.header, function.body.outer(quote!(#items #content))))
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
}

impl Function<'_> {
    /// Then it is emitted without `record` too, so that both modes accept the same programs.
    fn expansion_may_not_compile(&self, signature: Option<&Signature>) -> bool {
        let is_opaque = signature
            .is_some_and(|signature| matches!(Returns::of(&signature.output), Returns::ImplFuture(_)));
        self.tags_result()
            || signature.is_some_and(|signature| self.returns_closure(signature))
            || self.options.slow.as_ref().is_some_and(|limit| !limit.is_text())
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
        if let Some(wrapped) = self.with_tail_wrapped(&returns) {
            return wrapped;
        }
        match returns {
            // A wrapper around its own result would be a type that contains itself.
            Returns::ImplFuture(_) if self.body.calls(&signature.ident) => self.guarded(),
            Returns::ImplFuture(output) => self.returning_future(signature, output),
            Returns::BoxedFuture(_) | Returns::MaybeFuture => self.returning_boxed(signature),
            Returns::Value if self.body.tail_box_pin().is_some() && !mentions(&signature.output, "impl") => {
                self.returning_boxed(signature)
            }
            Returns::Unit | Returns::Value if self.tags_result() => self.with_result(signature),
            _ => self.guarded(),
        }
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

    /// `{ let guard = start(tags); let result = body; tag(&result); result }`
    fn with_result(&mut self, signature: &Signature) -> TokenStream {
        let (run, result) = (self.capture(signature, self.site.guard()), local("result"));
        let tag = self.tag_result(&quote!(&#result));
        quote!(#run #tag #result)
    }

    /// `{ traced(task, async move { rebind; tag(tags); body }).await }`
    ///
    /// The signature stays `async`, so that captured lifetimes, auto traits and docs stay the same.
    fn asynchronous(&mut self, signature: &Signature, returns: &Returns<'_>) -> TokenStream {
        let moved = self.move_parameters(signature);
        let (private, site, probe) = (&self.site.private, site::reference(), local("probe"));
        let mut prologue = moved.rebind.clone();
        if !self.site.tags.is_empty() {
            let (is_on, values) = (site::is_on(), tags::values(self.site.tags, private));
            prologue.extend(quote!(if #is_on { #private::tag(#site, 0, #values); }));
        }
        let body = self.inner_block(&prologue).stream();
        // A dead `return` gives the inner block the declared type, for coercions and for errors.
        let (outer_hint, content) = match returns {
            Returns::Never => (None, body),
            Returns::Unit => (None, quote!(if false { return; } #body)),
            // Clippy refuses an `async` block whose last expression is a future. The second `if` keeps
            // the second `return` reachable when the body diverges.
            _ => (
                Some(self.probe()),
                quote! {
                    if false { return #probe.value(); }
                    return if true #body else { #probe.value() };
                },
            ),
        };
        let block = braces(self.body.span, content);
        let mut future = quote!(async move #block);
        if !matches!(returns, Returns::Never) {
            future = self.inspected(future, None);
        }
        let limit = self.site.limit().map(|limit| moved.outside(limit)).into_iter();
        quote!(#outer_hint #private::traced(#private::FutureTask::new(#site) #(.slow(#limit))*, #future).await)
    }

    /// `{ let task = declare(tags); statements; Box::pin(traced(task, future)) }`, and the same
    /// without the box. It needs neither a closure nor a second allocation.
    fn with_tail_wrapped(&mut self, returns: &Returns<'_>) -> Option<TokenStream> {
        let pinned = self.body.tail_box_pin().map(|(_, argument)| argument.stream()).unwrap_or_default();
        if self.body.untouched.is_some() || pinned.into_iter().any(|token| is_fragment(&token)) {
            return None;
        }
        let (start, future, output) = match (returns, self.body.tail_box_pin()) {
            // No other exit can have the type of an `async` block.
            (Returns::ImplFuture(output), None) => {
                let start = self.body.tail_async_block()?;
                (start, self.body.statements[start..].iter().cloned().collect(), *output)
            }
            (_, Some((start, _))) if may_exit(&self.body.statements[..start]) => return None,
            (Returns::BoxedFuture(output), Some((_, argument))) => {
                (self.body.statements.len() - 1, argument.stream(), *output)
            }
            (Returns::Value | Returns::MaybeFuture, Some((_, argument)))
                if self.pins_async_block() && !self.tags_result() =>
            {
                (self.body.statements.len() - 1, argument.stream(), None)
            }
            _ => return None,
        };
        let (private, task) = (&self.site.private, local("task"));
        let future = self.inspected(without_last_comma(future), output);
        let wrapped = quote!(#private::traced(#task, #future));
        let tail = self.body.statements.split_off(start);
        match &tail[..] {
            [TokenTree::Group(parentheses)] => self.body.statements.push(with_content(parentheses, wrapped)),
            _ => self.body.statements.extend(wrapped),
        }
        let declared = self.site.future_task(false);
        Some(self.body.after(quote!(let #task = #declared;)))
    }

    /// Moved into an inner block, the closure would not learn its parameters' types from the `impl Fn`.
    fn returns_closure(&self, signature: &Signature) -> bool {
        self.body.ends_with_closure() && mentions(&signature.output, "impl")
    }

    fn pins_async_block(&self) -> bool {
        self.body.tail_box_pin().is_some_and(|(_, argument)| {
            async_block_at_end(&without_last_comma(argument.stream()).into_iter().collect::<Vec<_>>())
                == Some(0)
        })
    }

    /// `{ let task = declare(tags); let result = body; traced(task, result) }`
    fn returning_future(&mut self, signature: &Signature, output: Option<&Type>) -> TokenStream {
        let (task, probe, result) = (local("task"), local("probe"), local("result"));
        let run = self.run(signature, self.site.future_task(false));
        let (private, future) = (&self.site.private, self.inspected(quote!(#result), output));
        let probe = quote!(let #probe = #private::Probe::NEW;);
        quote!(#probe #run #private::traced(#private::present(#task), #future))
    }

    /// Like [`Self::returning_future`] if the type is a boxed future, else like [`Self::with_result`].
    fn returning_boxed(&mut self, signature: &Signature) -> TokenStream {
        let (private, site, is_on) = (self.site.private.clone(), site::reference(), site::is_on());
        let (task, probe, result, value) = (local("task"), local("probe"), local("result"), local("value"));
        let limit = self.site.limit().unwrap_or_else(|| quote!(#private::NO_LIMIT));
        let values = tags::values(self.site.tags, &private);
        let begin = quote! {
            if #is_on {
                #private::Begun::new((&&#probe).__is_boxed_future(), #site, #limit, #values)
            } else {
                #private::Begun::Off
            }
        };
        let (run, tag) = (self.capture(signature, begin), self.tag_result(&quote!(#value)));
        quote! {
            use #private::{LeaveAlone as _, Rebox as _};
            #run
            (&&#probe).__rebox(#private::present(#task), #result, |#value| { #tag })
        }
    }

    /// Binds `probe` to the function's return type, which may be impossible to write.
    fn probe(&self) -> TokenStream {
        let (private, probe) = (&self.site.private, local("probe"));
        quote!(let #probe = #private::Probe::NEW; if false { return #probe.value(); })
    }

    /// [`Self::run`], for a body whose value is returned as it is.
    fn capture(&mut self, signature: &Signature, begin: TokenStream) -> TokenStream {
        let (probe, run) = (self.probe(), self.run(signature, begin));
        quote!(#probe #run)
    }

    /// Binds `task` to `Some(begin)`, and `result` to what the body gives at any of its exits.
    fn run(&mut self, signature: &Signature, begin: TokenStream) -> TokenStream {
        let private = self.site.private.clone();
        let (task, place, probe, result) = (local("task"), local("place"), local("probe"), local("result"));

        if may_exit(&self.body.statements) && self.item.attribute("track_caller").is_none() {
            let rebind = self.move_parameters(signature).rebind;
            let block = self.inner_block(&quote!(#rebind *#place = #private::Some(#begin);));
            return quote! {
                let mut #task = #private::None;
                let #place = &mut #task;
                let #result = #probe.call(move || #block);
            };
        }
        let mut label = None;
        if may_exit(&self.body.statements) {
            self.body.statements = exits::as_breaks(&self.body.statements, &private);
            (label, self.body.untouched) = (Some(exits::label()), None);
        }
        let (label, block) = (label.into_iter(), self.body.nested());
        quote!(let #task = #private::Some(#begin); let #result = #probe.coerce(#(#label:)* { #block });)
    }

    /// The block of an inner future or closure: `{ { prologue { body } } }`.
    ///
    /// The outer braces are the user's, so that coverage counts what is in them. The middle ones are
    /// of edition 2024, so that the last expression's temporaries are dropped before the parameters.
    fn inner_block(&self, prologue: &TokenStream) -> Group {
        let body = self.body.nested();
        braces(self.body.span, quote!({ #prologue #body }))
    }

    fn move_parameters(&mut self, signature: &Signature) -> Moved {
        let moved = Moved::new(signature);
        if let Some((at, list)) = self.item.parameter_list() {
            self.header[at] = with_content(&list, moved.inputs.clone());
        }
        moved
    }

    fn tags_result(&self) -> bool {
        self.options.ret.or(self.options.err).is_some()
    }

    fn inspected(&self, future: TokenStream, output: Option<&Type>) -> TokenStream {
        if !self.tags_result() {
            return future;
        }
        let (private, value, output) = (&self.site.private, local("value"), output.into_iter());
        let tag = self.tag_result(&quote!(#value));
        quote!(#private::inspect(#future, |#value #(: &#output)*| { #tag }))
    }

    /// Tags the task with what `result` refers to, as `ret` and `err` ask.
    fn tag_result(&self, result: &TokenStream) -> TokenStream {
        let (private, site, is_on, value) =
            (&self.site.private, site::reference(), site::is_on(), local("part"));
        let ret_key = self.site.tags.len() as u8;
        let tag = |method: &str, key: u8, span: Span| {
            let span = located_at(span);
            let (method, argument) = (Ident::new(method, span), Ident::new(&value.to_string(), span));
            quote!(#private::tag(#site, #key, &[#private::plain(&(&&#private::Probe::of(#value)).#method(#argument))]))
        };
        let on_ret = self.options.ret.map(|span| tag("__ret", ret_key, span));
        let tagging = match (self.options.err, on_ret) {
            (None, None) => return TokenStream::new(),
            (None, on_ret) => quote!(let #value = #result; #on_ret;),
            (Some(span), on_ret) => {
                let on_err = tag("__err", ret_key + u8::from(on_ret.is_some()), span);
                let argument = Ident::new(&value.to_string(), located_at(span));
                quote!(let #value = #result; match #private::as_result(#argument) {
                    #private::Ok(#value) => { #on_ret }
                    #private::Err(#value) => #on_err,
                })
            }
        };
        quote!(if #is_on {
            use #private::{ByDebug as _, ErrDisplay as _, RetPlain as _};
            #tagging
        })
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

fn without_last_comma(tokens: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = tokens.into_iter().collect();
    tokens.pop_if(|last| is_punct(last, ','));
    tokens.into_iter().collect()
}
