//! Fragments from `macro_rules!`, such as `$e` in `$e * 2`.
//!
//! They come in invisible groups, which rustc honours only in a list of tokens that no macro has
//! rebuilt. Elsewhere `1 + 2` would lose its grouping, and the code would change its meaning. So lists
//! are left as they are where that is possible, and otherwise get parentheses.

use crate::item::{is_punct, with_content};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::parse::ParseStream;
use syn::{Expr, Type};

pub fn is_fragment(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::None)
}

/// Whether there is an expression from `macro_rules!`, at any depth, that printing it again could regroup.
pub fn has_compound_fragment(tokens: &[TokenTree]) -> bool {
    tokens.iter().any(|token| {
        let TokenTree::Group(group) = token else { return false };
        let inside: Vec<TokenTree> = group.stream().into_iter().collect();
        is_fragment(token) && inside.len() > 1 || has_compound_fragment(&inside)
    })
}

/// Makes one list safe to rebuild.
pub fn protect(tokens: &mut [TokenTree]) {
    let separates =
        |token: Option<&TokenTree>| token.is_none_or(|token| is_punct(token, ',') || is_punct(token, ';'));
    for at in 0..tokens.len() {
        let (before, after) = (tokens[..at].last(), &tokens[at + 1..]);
        if let TokenTree::Group(group) = &tokens[at]
            && is_fragment(&tokens[at])
            && !(separates(before) && separates(after.first()))
            && needs_parentheses(group, after)
        {
            tokens[at] = Group::new(Delimiter::Parenthesis, group.stream()).into();
        }
    }
}

/// Makes tokens safe to parse and print again.
pub fn protect_deeply(tokens: impl IntoIterator<Item = TokenTree>) -> TokenStream {
    let inside = |token| match token {
        TokenTree::Group(group) => with_content(&group, protect_deeply(group.stream())),
        other => other,
    };
    let mut tokens: Vec<TokenTree> = tokens.into_iter().map(inside).collect();
    protect(&mut tokens);
    tokens.into_iter().collect()
}

fn needs_parentheses(fragment: &Group, after: &[TokenTree]) -> bool {
    let is_call = matches!(after, [TokenTree::Group(next), ..] if next.delimiter() == Delimiter::Parenthesis);
    let has_suffix = match after {
        [TokenTree::Group(next), ..] => next.delimiter() != Delimiter::Brace,
        [dot, next, ..] if is_punct(dot, '.') => !is_punct(next, '.'),
        _ => after.first().is_some_and(|next| is_punct(next, '?')),
    };
    match syn::parse2::<Expr>(fragment.stream()).as_ref().map(crate::tags::ungrouped) {
        Ok(Expr::Unary(_) | Expr::Reference(_) | Expr::RawAddr(_) | Expr::Lit(_)) => has_suffix,
        Ok(Expr::Field(_)) => is_call,
        Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_) | Expr::Closure(_) | Expr::Assign(_)) => true,
        Ok(Expr::Return(_) | Expr::Break(_)) => true,
        Ok(_) => false,
        Err(_) => match syn::parse2(fragment.stream()) {
            Ok(Type::TraitObject(object)) => object.dyn_token.is_some() && object.bounds.len() > 1,
            Ok(Type::ImplTrait(opaque)) => opaque.bounds.len() > 1,
            _ => false,
        },
    }
}

/// An expression, and the tokens to emit for it.
pub struct Written {
    pub parsed: Expr,
    pub tokens: Vec<TokenTree>,
}

impl syn::parse::Parse for Written {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (ahead, mut tokens) = (input.fork(), Vec::new());
        let parsed = ahead.parse()?;
        while input.cursor() < ahead.cursor() {
            tokens.push(input.parse()?);
        }
        while let [TokenTree::Group(only)] = &tokens[..]
            && only.delimiter() == Delimiter::None
        {
            tokens = only.stream().into_iter().collect();
        }
        protect(&mut tokens);
        Ok(Self { parsed, tokens })
    }
}

impl quote::ToTokens for Written {
    fn to_tokens(&self, stream: &mut TokenStream) {
        stream.extend(self.tokens.iter().cloned());
    }
}
