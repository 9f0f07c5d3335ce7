//! Functions whose work is a future.

use super::Function;
use super::returns::Returns;
use crate::body::{async_block_at_end, braces, may_exit};
use crate::fragments::is_fragment;
use crate::item::{is_punct, with_content};
use crate::site::{self, local};
use crate::tags;
use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::{Signature, Type};

impl Function<'_> {
    /// `{ traced(task, async move { rebind; tag(tags); body }).await }`
    ///
    /// The signature stays `async`, so that captured lifetimes, auto traits and docs stay the same.
    pub(super) fn asynchronous(&mut self, signature: &Signature, returns: &Returns<'_>) -> TokenStream {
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
        let task = self.site.new_future_task(|limit| moved.outside(limit));
        quote!(#outer_hint #private::traced(#task, #future).await)
    }

    /// `{ let task = declare(tags); statements; Box::pin(traced(task, future)) }`, and the same
    /// without the box. It needs neither a closure nor a second allocation.
    pub(super) fn with_tail_wrapped(&mut self, returns: &Returns<'_>) -> Option<TokenStream> {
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
            (Returns::Value | Returns::MaybeFuture | Returns::ImplOther, Some((_, argument)))
                if self.pins_async_block() && !self.tags_result() =>
            {
                (self.body.statements.len() - 1, argument.stream(), None)
            }
            _ => return None,
        };
        let (private, task) = (&self.site.private, local("task"));
        let future = if self.tags_inside { self.with_tags_after_patterns(future) } else { future };
        let future = self.inspected(without_last_comma(future), output);
        let wrapped = quote!(#private::traced(#task, #future));
        let tail = self.body.statements.split_off(start);
        match &tail[..] {
            [TokenTree::Group(parentheses)] => self.body.statements.push(with_content(parentheses, wrapped)),
            _ => self.body.statements.extend(wrapped),
        }
        let declared = if self.tags_inside {
            self.site.new_future_task(|limit| limit)
        } else {
            self.site.future_task(false)
        };
        Some(self.body.after(quote!(let #task = #declared;)))
    }

    fn pins_async_block(&self) -> bool {
        self.body.tail_box_pin().is_some_and(|(_, argument)| {
            async_block_at_end(&without_last_comma(argument.stream()).into_iter().collect::<Vec<_>>())
                == Some(0)
        })
    }

    /// `{ let task = declare(tags); let result = body; traced(task, result) }`
    pub(super) fn returning_future(&mut self, signature: &Signature, output: Option<&Type>) -> TokenStream {
        let (task, probe, result) = (local("task"), local("probe"), local("result"));
        let run = self.run(signature, self.site.future_task(false));
        let (private, future) = (&self.site.private, self.inspected(quote!(#result), output));
        let probe = quote!(let #probe = #private::Probe::NEW;);
        quote!(#probe #run #private::traced(#private::present(#task), #future))
    }

    fn inspected(&self, future: TokenStream, output: Option<&Type>) -> TokenStream {
        if !self.tags_result() {
            return future;
        }
        let (private, value, output) = (&self.site.private, local("value"), output.into_iter());
        let tag = self.tag_result(&quote!(#value));
        quote!(#private::inspect(#future, |#value #(: &#output)*| { #tag }))
    }
}

fn without_last_comma(tokens: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = tokens.into_iter().collect();
    tokens.pop_if(|last| is_punct(last, ','));
    tokens.into_iter().collect()
}
