//! Getting hold of what a body returns, at any of its exits, and tagging it.

use super::params::Moved;
use super::{Function, exits};
use crate::body::{braces, may_exit};
use crate::item::with_content;
use crate::site::{self, local};
use crate::tags::located_at;
use proc_macro2::{Group, Ident, Span, TokenStream};
use quote::quote;
use syn::Signature;

impl Function<'_> {
    /// `{ let guard = start(tags); let result = body; tag(&result); result }`
    pub(super) fn with_result(&mut self, signature: &Signature) -> TokenStream {
        let (run, result) = (self.capture(signature, self.site.guard()), local("result"));
        let tag = self.tag_result(&quote!(&#result));
        quote!(#run #tag #result)
    }

    /// Binds `probe` to the function's return type, which may be impossible to write.
    pub(super) fn probe(&self) -> TokenStream {
        let (private, probe) = (&self.site.private, local("probe"));
        quote!(let #probe = #private::Probe::NEW; if false { return #probe.value(); })
    }

    /// [`Self::run`], for a body whose value is returned as it is.
    pub(super) fn capture(&mut self, signature: &Signature, begin: TokenStream) -> TokenStream {
        let (probe, run) = (self.probe(), self.run(signature, begin));
        quote!(#probe #run)
    }

    /// Binds `task` to `Some(begin)`, and `result` to what the body gives at any of its exits.
    pub(super) fn run(&mut self, signature: &Signature, begin: TokenStream) -> TokenStream {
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
    pub(super) fn inner_block(&self, prologue: &TokenStream) -> Group {
        let body = self.body.nested();
        braces(self.body.span, quote!({ #prologue #body }))
    }

    pub(super) fn move_parameters(&mut self, signature: &Signature) -> Moved {
        let moved = Moved::new(signature);
        if let Some((at, list)) = self.item.parameter_list() {
            self.header[at] = with_content(&list, moved.inputs.clone());
        }
        moved
    }

    /// Tags the task with what `result` refers to, as `ret` and `err` ask.
    pub(super) fn tag_result(&self, result: &TokenStream) -> TokenStream {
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
}
