//! Whether a function may return what it gets from a call of itself. A wrapper around that would be a type that
//! contains itself.

use super::Function;
use crate::item::{any_token, is_punct, is_word};
use proc_macro2::TokenTree;
use syn::Signature;

/// Which calls of the function's name are taken for calls of the function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callees {
    /// `self.name()`, `Self::name()`, and `name()` outside methods.
    Obvious,
    /// On any value or path.
    Possible,
}

impl Function<'_> {
    pub(super) fn may_return_own_call(&self, signature: &Signature, callees: Callees) -> bool {
        let is_branch = |token: &TokenTree| {
            ["if", "match", "return", "break"].iter().any(|word| is_word(token, word)) || is_punct(token, '|')
        };
        let search =
            Search { name: signature.ident.to_string(), is_method: signature.receiver().is_some(), callees };
        let has = |tokens: &[TokenTree], test: &dyn Fn(&TokenTree) -> bool| {
            any_token(tokens.iter().cloned(), &test)
        };
        let statements = &self.body.statements[..];
        let (before, tail) = statements.split_at(self.body.last_statement());
        // A recursion needs a way out. Where only the last expression has the call, that is in it, or is a `return`.
        let choices = if search.finds_call(before) { statements } else { tail };
        let has_way_out = has(choices, &is_branch)
            || has(statements, &|token| {
                is_word(token, "return") || callees == Callees::Obvious && is_punct(token, '!')
            });
        has_way_out && search.finds_call(statements)
    }
}

struct Search {
    name: String,
    is_method: bool,
    callees: Callees,
}

impl Search {
    fn finds_call(&self, tokens: &[TokenTree]) -> bool {
        tokens.iter().enumerate().any(|(at, token)| match token {
            TokenTree::Group(group) => self.finds_call(&group.stream().into_iter().collect::<Vec<_>>()),
            _ => {
                is_word(token, &self.name)
                    && self.is_callee(&tokens[..at])
                    && keeps_its_type(&tokens[at + 1..])
            }
        })
    }

    fn is_callee(&self, before: &[TokenTree]) -> bool {
        let is_possible = self.callees == Callees::Possible;
        match before {
            [.., owner, dot] if is_punct(dot, '.') => {
                self.is_method && (is_possible || is_word(owner, "self"))
            }
            [.., owner, first, colon] if is_punct(first, ':') && is_punct(colon, ':') => {
                is_possible || is_word(owner, "Self")
            }
            _ => !self.is_method,
        }
    }
}

/// Whether a call follows, and no method is called on its result.
fn keeps_its_type(after_name: &[TokenTree]) -> bool {
    match after_name {
        [TokenTree::Group(_), rest @ ..] => !rest.first().is_some_and(|next| is_punct(next, '.')),
        [colon, ..] => is_punct(colon, ':'),
        [] => false,
    }
}
