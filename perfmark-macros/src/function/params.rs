//! A function's parameters: tagging them, and moving them into an inner body.

use crate::item::{any_token, is_word, with_content};
use crate::options::TagOption;
use crate::tags::{Style, Tag, field_path, located_at};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{
    Attribute, Error, Expr, FnArg, LitStr, Pat, PatIdent, ReceiverKind, Signature, Token, parse_quote,
};

struct Binding {
    name: Ident,
    conditions: TokenStream,
}

fn is_any_of(attribute: &Attribute, names: &[&str]) -> bool {
    let applies = |name: &str| any_token(attribute.to_token_stream(), &|token| is_word(token, name));
    names
        .iter()
        .any(|name| attribute.path().is_ident(name) || attribute.path().is_ident("cfg_attr") && applies(name))
}

pub fn names_in(pattern: &Pat) -> Vec<Ident> {
    let parts: Vec<&Pat> = match pattern {
        Pat::Ident(binding) => {
            let inside = binding.subpat.iter().flat_map(|(_, pattern)| names_in(pattern));
            return [binding.ident.clone()].into_iter().chain(inside).collect();
        }
        Pat::Or(or) => or.cases.iter().collect(),
        Pat::Paren(paren) => vec![&paren.pat],
        Pat::Reference(reference) => vec![&reference.pat],
        Pat::Slice(slice) => slice.elems.iter().collect(),
        Pat::Struct(fields) => fields.fields.iter().map(|field| &*field.pat).collect(),
        Pat::Tuple(tuple) => tuple.elems.iter().collect(),
        Pat::TupleStruct(tuple) => tuple.elems.iter().collect(),
        _ => Vec::new(),
    };
    parts.into_iter().flat_map(names_in).collect()
}

fn bindings(signature: &Signature) -> Vec<Binding> {
    let of_input = |input: &FnArg| {
        let (names, attributes) = match input {
            FnArg::Receiver(receiver) => {
                (vec![Ident::new("self", receiver.self_token.span)], &receiver.attrs)
            }
            FnArg::Typed(typed) => (names_in(&typed.pat), &typed.attrs),
        };
        let conditions = attributes.iter().filter(|attribute| is_any_of(attribute, &["cfg"]));
        let conditions = quote!(#(#conditions)*);
        names.into_iter().map(move |name| Binding { name, conditions: conditions.clone() })
    };
    signature.inputs.iter().flat_map(of_input).collect()
}

/// `moved` has the names of patterns that another macro has moved into the body.
pub fn resolve(options: &[TagOption], signature: &Signature, moved: &[Ident]) -> syn::Result<Vec<Tag>> {
    let mut bindings = bindings(signature);
    bindings.extend(moved.iter().map(|name| Binding { name: name.clone(), conditions: TokenStream::new() }));
    let resolve = |option: &TagOption| match option {
        TagOption::Parameter(path) => parameter_tag(path, &bindings),
        TagOption::Expression(tag) => Ok(tag.clone()),
    };
    options.iter().map(resolve).collect()
}

fn parameter_tag(written: &LitStr, bindings: &[Binding]) -> syn::Result<Tag> {
    let (text, span) = (written.value(), written.span());
    let (root, fields) = text.split_at(text.find('.').unwrap_or(text.len()));
    let root = root.trim().trim_start_matches("r#");
    let named: Vec<&Binding> = bindings.iter().filter(|binding| binding.name.unraw() == root).collect();
    let path = LitStr::new(&format!("root{fields}"), span).parse::<Expr>().ok();
    let is_word = !root.is_empty() && root.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let Some((path, key)) =
        path.filter(|_| is_word).and_then(|path| field_path(&path).map(|key| (path, key)))
    else {
        let message = "`tag` takes one parameter or field, such as \"req.id\": repeat it for more, \
                       and write `tags(key = expression)` for anything else";
        return Err(Error::new(span, message));
    };
    let Some(binding) = named.first() else {
        // Names with two underscores are another macro's.
        let names = bindings.iter().map(|binding| format!("`{}`", binding.name.unraw()));
        let names: Vec<String> = names.filter(|name| !name.starts_with("`__")).collect();
        let advice = match &names[..] {
            [] => "it has none; write `tags(key = expression)` for other values".to_owned(),
            [only] => format!("write {only}"),
            [first @ .., last] => format!("write {} or {last}", first.join(", ")),
        };
        let message = format!(
            "the function has no parameter `{root}`: {advice}\n\
             if another attribute has renamed or removed it, put `#[traced]` first"
        );
        return Err(Error::new(span, message));
    };
    // The parameter's hygiene finds it, even from another macro; errors point at the attribute.
    let mut name = binding.name.clone();
    name.set_span(name.span().located_at(span));
    Ok(Tag {
        key: key.replacen("root", root, 1),
        span,
        style: Style::Plain,
        value: [name.into()].into_iter().chain(path.into_token_stream().into_iter().skip(1)).collect(),
        conditions: if named.len() == 1 { binding.conditions.clone() } else { TokenStream::new() },
    })
}

/// Parameters that an inner `async move` block or `move` closure takes over.
pub struct Moved {
    /// The parameter list, now of plain names that only generated code can see.
    pub inputs: TokenStream,
    /// Binds the user's patterns in order, as the compiler does for an `async fn`. So every
    /// parameter is captured whole, and dropped when it would have been.
    pub rebind: TokenStream,
    names: Vec<Ident>,
}

impl Moved {
    pub fn new(signature: &Signature) -> Self {
        const LINTS: [&str; 6] = ["cfg", "allow", "warn", "deny", "forbid", "expect"];
        // A copy. With `Clone`, syn would take longer to build.
        let written = &signature.inputs;
        let mut inputs: Punctuated<FnArg, Token![,]> = parse_quote!(#written);
        let (mut rebind, mut names) = (TokenStream::new(), Vec::new());
        for (index, input) in inputs.iter_mut().enumerate() {
            let typed = match input {
                FnArg::Receiver(receiver) => {
                    if !matches!(receiver.kind, ReceiverKind::Reference(..)) {
                        let this = &receiver.self_token;
                        rebind.extend(quote!(let _ = &#this;));
                    }
                    continue;
                }
                FnArg::Typed(typed) => typed,
            };
            let whole = whole_binding(&typed.pat);
            // Docs and editors go on showing the user's name.
            let kept = whole.filter(|name| !names.contains(*name)).cloned();
            let mut name = kept.unwrap_or_else(|| quote::format_ident!("_{index}"));
            name.set_span(located_at(syn::spanned::Spanned::span(&typed.pat)));

            let (pattern, attributes) = (&typed.pat, typed.attrs.iter());
            let lints = attributes.clone().filter(|attribute| is_any_of(attribute, &LINTS));
            if whole.is_none() {
                let conditions = attributes.filter(|attribute| is_any_of(attribute, &["cfg"]));
                rebind.extend(quote!(#(#conditions)* let mut #name = #name;));
            }
            // Clippy takes `let _name = place;` for a mistake.
            let is_ignored = whole.is_some_and(|name| name.to_string().starts_with('_'));
            let value = if is_ignored { quote!(::core::convert::identity(#name)) } else { quote!(#name) };
            rebind.extend(quote!(#(#lints)* let #pattern = #value;));
            typed.attrs.retain(|attribute| !is_any_of(attribute, &["expect"]));
            typed.pat = parse_quote!(#name);
            names.push(name);
        }
        Self { inputs: inputs.into_token_stream(), rebind, names }
    }

    /// Makes an expression see the parameters before they are moved.
    pub fn outside(&self, expression: TokenStream) -> TokenStream {
        let replace = |token: TokenTree| match token {
            TokenTree::Ident(word) => {
                self.names.iter().find(|name| **name == word).cloned().unwrap_or(word).into()
            }
            TokenTree::Group(group) => with_content(&group, self.outside(group.stream())),
            other => other,
        };
        expression.into_iter().map(replace).collect()
    }
}

/// The name in `name` or `mut name`.
fn whole_binding(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(PatIdent { by_ref: None, subpat: None, ident, .. }) => Some(ident),
        _ => None,
    }
}
