//! What a function's return type says about where its work is done.

use crate::item::{any_token, is_punct, is_word};
use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{GenericArgument, PathArguments, PathSegment, ReturnType, Token, Type, TypeParamBound};

pub enum Returns<'a> {
    Unit,
    Never,
    Value,
    /// `impl Future`, with no bound that a wrapper would break. It has the output, if that can be written.
    ImplFuture(Option<&'a Type>),
    /// `Pin<Box<dyn Future>>`, likewise.
    BoxedFuture(Option<&'a Type>),
    /// A name such as `BoxFuture` or `Self::Future`. Only the compiler knows what it stands for.
    MaybeFuture,
}

/// Whether a signature is worth parsing for a returned future.
pub fn mentions_future(header: &[TokenTree]) -> bool {
    let after_arrow = header.iter().skip_while(|token| !is_punct(token, '-')).cloned();
    any_token(
        after_arrow,
        &|token| matches!(token, TokenTree::Ident(word) if sounds_like_future(&word.to_string())),
    )
}

fn sounds_like_future(name: &str) -> bool {
    name.ends_with("Future") || name.ends_with("Fut")
}

impl<'a> Returns<'a> {
    pub fn of(output: &'a ReturnType) -> Self {
        let ReturnType::Type(_, ty) = output else { return Self::Unit };
        match bare(ty) {
            Type::Never(_) => Self::Never,
            Type::ImplTrait(opaque) => future_output(&opaque.bounds).map_or(Self::Value, Self::ImplFuture),
            ty => match argument_of("Pin", ty).and_then(|pinned| argument_of("Box", pinned)) {
                Some(Type::TraitObject(object)) => {
                    future_output(&object.bounds).map_or(Self::Value, Self::BoxedFuture)
                }
                _ if last_segment(ty).is_some_and(|last| sounds_like_future(&last.ident.to_string())) => {
                    Self::MaybeFuture
                }
                _ => Self::Value,
            },
        }
    }
}

fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        other => other,
    }
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match bare(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

fn arguments(segment: &PathSegment) -> Vec<&GenericArgument> {
    match &segment.arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().collect(),
        _ => Vec::new(),
    }
}

fn argument_of<'a>(name: &str, ty: &'a Type) -> Option<&'a Type> {
    match arguments(last_segment(ty).filter(|last| last.ident == name)?)[..] {
        [GenericArgument::Type(argument)] => Some(bare(argument)),
        _ => None,
    }
}

/// `Some` if the bounds are `Future` and nothing but auto traits and lifetimes.
fn future_output(bounds: &Punctuated<TypeParamBound, Token![+]>) -> Option<Option<&Type>> {
    const AUTO: [&str; 6] = ["Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe", "Sized"];
    let traits = bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => bound.path.segments.last(),
        _ => None,
    });
    let traits: Vec<_> = traits.filter(|last| !AUTO.iter().any(|auto| last.ident == auto)).collect();
    let [future] = traits[..] else { return None };
    match arguments(future)[..] {
        _ if future.ident != "Future" => None,
        [] => Some(None),
        [GenericArgument::AssocType(output)] if output.ident == "Output" => {
            let unwritable = |token: &TokenTree| is_word(token, "impl") || is_punct(token, '!');
            Some((!any_token(output.ty.to_token_stream(), &unwritable)).then_some(&output.ty))
        }
        [GenericArgument::Constraint(output)] if output.ident == "Output" => Some(None),
        _ => None,
    }
}
