//! Rewriting a body's exits, where it cannot move into a closure: that would cut it off from its caller under
//! `#[track_caller]`. Exits inside macros stay as they are.

use crate::fragments::protect_deeply;
use crate::site::local;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Item, Lifetime};

pub fn label() -> Lifetime {
    Lifetime::new("'__perfmark_body", Span::mixed_site())
}

/// The statements, with each `return` and `?` as a `break` to [`label`].
pub fn as_breaks(statements: &[TokenTree], private: &TokenStream) -> Vec<TokenTree> {
    let (label, probe, value) = (label(), local("probe"), local("value"));
    rewritten(statements, &|expression| match expression {
        Expr::Return(exit) => {
            let (attributes, result) = (&exit.attrs, &exit.expr);
            Some(quote!(#(#attributes)* break #label #result))
        }
        Expr::Try(exit) => {
            let operand = &exit.expr;
            Some(quote!((match #private::Branch::branch(#operand) {
                #private::Ok(#value) => #value,
                #private::Err(#value) => break #label #probe.call(|| match #value? {}),
            })))
        }
        _ => None,
    })
}

/// The statements, with the value of each `return` passed through `wrap`.
pub fn with_returns_wrapped(
    statements: &[TokenTree],
    wrap: &dyn Fn(TokenStream) -> TokenStream,
) -> Vec<TokenTree> {
    rewritten(statements, &|expression| {
        let Expr::Return(exit) = expression else { return None };
        let (attributes, keyword, result) =
            (&exit.attrs, &exit.return_token, wrap(exit.expr.as_ref()?.to_token_stream()));
        Some(quote!(#(#attributes)* #keyword #result))
    })
}

fn rewritten(statements: &[TokenTree], replace: &dyn Fn(&Expr) -> Option<TokenStream>) -> Vec<TokenTree> {
    let Ok(mut parsed) = Block::parse_within.parse2(protect_deeply(statements.to_vec())) else {
        return statements.to_vec();
    };
    parsed.iter_mut().for_each(|statement| Rewriter(replace).visit_stmt_mut(statement));
    parsed.iter().flat_map(ToTokens::to_token_stream).collect()
}

/// It sees the function's own expressions, and none of a closure or an item inside.
struct Rewriter<'a>(&'a dyn Fn(&Expr) -> Option<TokenStream>);

impl VisitMut for Rewriter<'_> {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        if matches!(expression, Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) | Expr::TryBlock(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expression);
        if let Some(replacement) = self.0(expression) {
            *expression = Expr::Verbatim(replacement);
        }
    }
}
