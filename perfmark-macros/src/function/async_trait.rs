//! `#[async_trait]` renames a parameter that has a pattern, and binds the pattern inside its future:
//!
//! ```text
//! Box::pin(async move { let __self = self; let Id(id) = { let mut __arg1 = __arg1; __arg1 }; body })
//! ```

use super::Function;
use crate::body::Body;
use crate::item::{any_token, as_block, is_punct, is_word, with_content};
use crate::site;
use crate::tags;
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::quote;
use syn::Pat;
use syn::parse::Parser;

fn is_renamed(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Ident(name) if name.to_string().starts_with("__arg"))
}

fn statements(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    tokens.split_inclusive(|token| is_punct(token, ';'))
}

fn pattern_of(statement: &[TokenTree]) -> Option<Pat> {
    let start = statement.iter().position(|token| is_word(token, "let"))? + 1;
    let [pattern @ .., equals, value, _] = &statement[start..] else { return None };
    let takes_parameter = is_punct(equals, '=') && any_token([value.clone()], &is_renamed);
    takes_parameter.then(|| Pat::parse_single.parse2(pattern.iter().cloned().collect()).ok())?
}

/// The patterns that it has moved.
pub fn patterns(body: &Body) -> Vec<Pat> {
    let block = body.tail_box_pin().and_then(|(_, future)| as_block(&future.stream().into_iter().last()?));
    let tokens: Vec<TokenTree> = block.into_iter().flat_map(|block| block.stream()).collect();
    statements(&tokens).filter_map(pattern_of).collect()
}

impl Function<'_> {
    /// The `async` block, with the tags written once all patterns are bound.
    pub(super) fn with_tags_after_patterns(&self, future: TokenStream) -> TokenStream {
        let mut future: Vec<TokenTree> = future.into_iter().collect();
        let Some(block) = future.pop().as_ref().and_then(as_block) else {
            return future.into_iter().collect();
        };
        let tokens: Vec<TokenTree> = block.stream().into_iter().collect();
        let all: Vec<&[TokenTree]> = statements(&tokens).collect();
        let bound =
            all.iter().rposition(|statement| pattern_of(statement).is_some()).map_or(0, |last| last + 1);
        let (before, after) = (all[..bound].concat(), all[bound..].concat());

        let (private, site, is_on) = (&self.site.private, site::reference(), site::is_on());
        let mut values = tags::values(self.site.tags, private);
        if let Some(TokenTree::Ident(this)) = before.iter().find(|token| is_word(token, "__self")) {
            values = with_self_as(this, values);
        }
        let content = quote!(#(#before)* if #is_on { #private::tag(#site, 0, #values); } #(#after)*);
        future.into_iter().chain([with_content(&block, content)]).collect()
    }
}

fn with_self_as(name: &Ident, tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let replaced = std::iter::from_fn(|| {
        Some(match tokens.next()? {
            TokenTree::Group(group) => with_content(&group, with_self_as(name, group.stream())),
            this if is_word(&this, "self") && !tokens.peek().is_some_and(|next| is_punct(next, ':')) => {
                name.clone().into()
            }
            other => other,
        })
    });
    replaced.collect()
}
