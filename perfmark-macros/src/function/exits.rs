//! Spelling out `return` and `?`, for a `#[track_caller]` body, which a closure would cut off from
//! its caller.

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

/// The statements, with each exit as a `break` to [`label`]. Exits inside macros stay as they are.
pub fn as_breaks(statements: &[TokenTree], private: &TokenStream) -> Vec<TokenTree> {
    let Ok(mut parsed) = Block::parse_within.parse2(protect_deeply(statements.to_vec())) else {
        return statements.to_vec();
    };
    parsed.iter_mut().for_each(|statement| Rewriter { private }.visit_stmt_mut(statement));
    parsed.iter().flat_map(ToTokens::to_token_stream).collect()
}

struct Rewriter<'a> {
    private: &'a TokenStream,
}

impl VisitMut for Rewriter<'_> {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        if matches!(expression, Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) | Expr::TryBlock(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expression);
        let (private, label, probe, value) = (self.private, label(), local("probe"), local("value"));
        *expression = Expr::Verbatim(match expression {
            Expr::Return(exit) => {
                let (attributes, result) = (&exit.attrs, &exit.expr);
                quote!(#(#attributes)* break #label #result)
            }
            Expr::Try(exit) => {
                let operand = &exit.expr;
                quote!((match #private::Branch::branch(#operand) {
                    #private::Ok(#value) => #value,
                    #private::Err(#value) => break #label #probe.call(|| match #value? {}),
                }))
            }
            _ => return,
        });
    }
}
