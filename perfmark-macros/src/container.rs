//! The attribute on an `impl`, a `trait` or a `mod`.
//!
//! It hands itself to each item as that item's last attribute. So `cfg` and other macros act first,
//! and an item's own `#[traced]` can remove it.

use crate::body::braces;
use crate::fragments;
use crate::item::{self, INHERITED, Item, Kind};
use crate::limit::Limit;
use crate::options::Options;
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::quote;

pub fn expand(options: &Options, container: &Item) -> syn::Result<TokenStream> {
    if let Some((option, span)) = options.for_functions_only {
        let message =
            format!("`{option}` goes on a function; here, write only `slow`, `stuck`, `crate` or `skip`");
        return Err(syn::Error::new(span, message));
    }
    let Some(body) = container.body() else {
        return Err(syn::Error::new(container.keyword_span(), "`#[traced]` needs a module written inline"));
    };
    let (krate, marker) = (&options.krate, Ident::new(INHERITED, Span::call_site()));
    let limits = options.limits.named().map(|(name, Limit { written, .. })| quote!(#name = #written));
    let attribute = quote!(#[#krate::traced(#marker, crate = #krate #(, #limits)*)]);

    let tokens: Vec<TokenTree> = body.stream().into_iter().collect();
    let (inner_attributes, mut rest) = tokens.split_at(item::inner_attributes(&tokens));
    let mut items = inner_attributes.to_vec();
    while !rest.is_empty() {
        let written;
        (written, rest) = rest.split_at(item::first_item_len(rest));
        let item = Item::from_trees(written.to_vec());
        if matches!(item.kind, Kind::Function | Kind::Container) && item.body().is_some() {
            items.extend(item.attributes.into_iter().flatten().chain(attribute.clone()).chain(item.rest));
        } else {
            let start = items.len();
            items.extend_from_slice(written);
            fragments::protect(&mut items[start..]);
        }
    }
    Ok(container.with_body(container.header().to_vec(), braces(body.span(), items.into_iter().collect())))
}
