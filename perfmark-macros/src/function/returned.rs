//! Functions of which only the compiler knows whether they return work: by an alias of a box, or by a trait's name.

use super::{Function, exits};
use crate::fragments::has_compound_fragment;
use crate::item::{any_token, is_word};
use crate::site::{self, local};
use crate::tags::{self, located_at};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::{Path, Signature};

impl Function<'_> {
    /// `{ let kind = of(return type); let task = kind.begin(tags); kind.finish(body, task) }`
    ///
    /// Most of these functions return a plain value. So the body stays where it is, and only each `return` changes.
    pub(super) fn returning_named(&mut self) -> TokenStream {
        let (choose, begin) = (self.choose_kind("kind"), self.begin());
        let (kind, task) = (local("kind"), local("task"));
        let finish = |value: TokenStream| quote!(#kind.finish(#value, &mut #task));
        let statements = &self.body.statements;
        if any_token(statements.iter().cloned(), &|token| is_word(token, "return"))
            && !has_compound_fragment(statements)
        {
            self.body.statements = exits::with_returns_wrapped(&self.body.statements, &finish);
            self.body.untouched = None;
        }
        // The `if` keeps the call reachable when the body diverges.
        let (body, probe) = (self.body.nested(), local("probe"));
        let result = finish(quote!(if true #body else { #probe.value() }));
        quote!(#choose let mut #task = #begin; #result)
    }

    /// The same for one that is likely to return a boxed future, or that tags its result. It also sees the
    /// exits inside macros.
    pub(super) fn returning_boxed(&mut self, signature: &Signature) -> TokenStream {
        let choose = self.choose_kind(if self.tags_result() { "future_kind" } else { "kind" });
        let (private, probe) = (self.site.private.clone(), local("probe"));
        let check = |name: &str, option: Option<Span>| {
            let argument = Ident::new(&probe.to_string(), located_at(option?));
            let name = Ident::new(name, Span::call_site());
            Some(quote!(#private::#name(#argument);))
        };
        let checks =
            [check("must_be_future", self.options.future), check("must_be_stream", self.options.stream)];
        let finished = self.run_and_finish(signature);
        quote!(#choose #(#checks)* #finished)
    }

    /// An `impl` of these traits is wrapped if a wrapper has them too, and a type that is no stream lacks one. That tells
    /// the `Stream` of the `futures` crates from any other. With the option `stream`, it is wrapped in any case.
    pub(super) fn returning_stream(&mut self, signature: &Signature, traits: &[Path]) -> TokenStream {
        let (private, probe, kind) = (self.site.private.clone(), local("probe"), local("kind"));
        let finished = self.run_and_finish(signature);
        let is_try = |path: &Path| path.segments.last().is_some_and(|last| last.ident == "TryStream");
        let way =
            if traits.iter().any(is_try) { quote!(#private::Trying) } else { quote!(#private::InPlace) };
        let work = quote!(#private::Work(#way));
        let chosen = if self.options.stream.is_some() {
            work
        } else {
            // Lookup tries `self`, then `&self`, and then what the probe dereferences to.
            quote!({
                trait __PerfmarkNamesake: ::core::marker::Sized {
                    fn __kind(self) -> #private::Call { #private::Call }
                }
                trait __PerfmarkMeetsBounds {
                    fn __kind(&self) -> #private::Work<#way> { #work }
                }
                impl<__Wrapper, __Other: #(#traits)+*> __PerfmarkNamesake for #private::Probe<(__Wrapper, __Other)> {}
                impl<__Wrapper: #(#traits)+*, __Other> __PerfmarkMeetsBounds for #private::Probe<(__Wrapper, __Other)> {}
                #private::Probe::<(#private::TracedStream<#private::AnyStream>, #private::NoStream)>::NEW.__kind()
            })
        };
        quote!(let #kind = #chosen; let #probe = #private::Probe::NEW; #finished)
    }

    fn choose_kind(&self, method: &str) -> TokenStream {
        let (probe, kind, of_result) = (local("probe"), local("kind"), self.probe());
        let method = Ident::new(&format!("__{method}"), Span::call_site());
        quote!(#of_result let #kind = #probe.#method();)
    }

    fn begin(&self) -> TokenStream {
        let (private, site, is_on, kind) =
            (&self.site.private, site::reference(), site::is_on(), local("kind"));
        let values = tags::values(self.site.tags, private);
        let begin = if self.site.limits.named().next().is_some() {
            let [slow, stuck] = self.site.limits.durations(private);
            quote!(#kind.limited(#site, [#slow, #stuck], #values))
        } else if self.site.has_entry() {
            quote!(#kind.tagged(#site, #values))
        } else {
            return quote!(#kind.plain(#site));
        };
        quote!(if #is_on { #begin } else { #private::None })
    }

    fn run_and_finish(&mut self, signature: &Signature) -> TokenStream {
        let (private, kind, task, result) =
            (self.site.private.clone(), local("kind"), local("task"), local("result"));
        let run = self.run(signature, self.begin());
        let task = quote!(&mut #private::present(#task));
        if !self.tags_result() {
            return quote!(#run #kind.finish(#result, #task));
        }
        let value = local("value");
        let tag = self.tag_result(&quote!(#value));
        quote!(#run #kind.finish_with(#result, #task, |#value| { #tag }))
    }
}
