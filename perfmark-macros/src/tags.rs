//! Tags: `key = value`, `key = %value`, `key = ?value`, or a bare name.

use crate::fragments::Written;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Expr, Ident, LitStr, Member, Token};

/// More would not fit a checkpoint of the smallest ring.
const MOST_TAGS: usize = 32;

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    Display,
    Debug,
}

#[derive(Clone)]
pub struct Tag {
    pub key: String,
    pub span: Span,
    pub style: Style,
    pub value: TokenStream,
    /// The `cfg` attributes of the parameter that it reads.
    pub conditions: TokenStream,
}

impl Parse for Tag {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let span = input.span();
        let key = if parse_key(&input.fork()).is_ok() { Some(parse_key(input)?) } else { None };
        let style = if input.parse::<Option<Token![%]>>()?.is_some() {
            Style::Display
        } else if input.parse::<Option<Token![?]>>()?.is_some() {
            Style::Debug
        } else {
            Style::Plain
        };
        let value: Written = input.parse()?;
        let Some(key) = key.or_else(|| field_path(&value.parsed)) else {
            return Err(syn::Error::new_spanned(value, "this tag needs a key: write `key = value`"));
        };
        Ok(Self { key, span, style, value: value.into_token_stream(), conditions: TokenStream::new() })
    }
}

/// `key =`, `dotted.key =` or `"any text" =`.
fn parse_key(input: ParseStream<'_>) -> syn::Result<String> {
    let mut key;
    if input.peek(LitStr) {
        key = input.parse::<LitStr>()?.value();
    } else {
        key = Ident::parse_any(input)?.unraw().to_string();
        while input.parse::<Option<Token![.]>>()?.is_some() {
            key = format!("{key}.{}", Ident::parse_any(input)?.unraw());
        }
    }
    if input.peek(Token![==]) {
        return Err(input.error("a comparison is no key"));
    }
    input.parse::<Token![=]>()?;
    Ok(key)
}

/// The text of `name` or `name.field.0`.
pub fn field_path(value: &Expr) -> Option<String> {
    match ungrouped(value) {
        Expr::Path(path) => Some(path.path.get_ident()?.unraw().to_string()),
        Expr::Field(field) => Some(match &field.member {
            Member::Named(name) => format!("{}.{}", field_path(&field.base)?, name.unraw()),
            Member::Unnamed(index) => format!("{}.{}", field_path(&field.base)?, index.index),
        }),
        _ => None,
    }
}

/// Without the invisible groups of `macro_rules!`.
pub fn ungrouped(expression: &Expr) -> &Expr {
    match expression {
        Expr::Group(group) => ungrouped(&group.expr),
        other => other,
    }
}

/// Refuses too many tags, and a key that stands twice or is among `taken`.
pub fn check(tags: &[Tag], taken: &[&str]) -> syn::Result<()> {
    for (index, tag) in tags.iter().enumerate() {
        if index == MOST_TAGS {
            return Err(syn::Error::new(tag.span, format!("one site takes at most {MOST_TAGS} tags")));
        }
        if taken.contains(&&*tag.key) || tags[..index].iter().any(|earlier| earlier.key == tag.key) {
            return Err(syn::Error::new(
                tag.span,
                format!("the key `{}` is used twice: rename one", tag.key),
            ));
        }
    }
    Ok(())
}

/// Generated code that errors point into the user's, but that lints know to be generated.
pub fn located_at(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

/// An expression of type `&[Value]` that only borrows. It lasts as long as its statement.
pub fn values(tags: &[Tag], private: &TokenStream) -> TokenStream {
    let values = tags.iter().map(|Tag { style, value, conditions, .. }| {
        let borrow = quote_spanned!(located_at(value.span())=> &(#value));
        let value = match style {
            Style::Plain => quote!(#private::plain(#borrow)),
            Style::Display => quote!(#private::plain(&#private::display(#borrow))),
            Style::Debug => quote!(#private::plain(&#private::debug(#borrow))),
        };
        if conditions.is_empty() {
            value
        } else {
            quote!(match () { #conditions () => #value, _ => #private::plain(&()) })
        }
    });
    quote!(&[#(#values),*])
}
