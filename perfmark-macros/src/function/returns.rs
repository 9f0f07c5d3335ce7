//! What a function's return type says about where its work is done.

use crate::fragments::is_fragment;
use crate::item::{Item, any_token, is_punct, is_word};
use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{GenericArgument, Path, PathArguments, PathSegment, ReturnType, Token, Type, TypeParamBound};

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
    /// An `impl` of these traits, one of which has the name of a stream's. The auto traits are left out.
    ImplStream(Vec<Path>),
    /// An `impl` of anything else.
    ImplOther,
}

const STREAMS: [&str; 3] = ["Stream", "TryStream", "FusedStream"];

/// Types that no crate makes an alias for a box of work, and that are common enough to spare them the question.
const PLAIN: [&str; 30] = [
    "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32", "u64",
    "u128", "usize", "Self", "Option", "Result", "String", "Vec", "Box", "Rc", "Arc", "Cow", "Ordering",
    "Duration", "Poll", "HashMap", "PathBuf",
];

/// The tokens after the arrow, with any `where` clause.
fn return_type(item: &Item) -> &[TokenTree] {
    let after_parameters = item.parameter_list().and_then(|(at, _)| item.header().get(at + 1..));
    match after_parameters {
        Some([dash, _, rest @ ..]) if is_punct(dash, '-') => rest,
        _ => &[],
    }
}

/// Whether a signature is worth parsing for a returned future or stream.
pub fn mentions_work(item: &Item) -> bool {
    let has = |test: &dyn Fn(&str) -> bool| {
        any_token(
            return_type(item).iter().cloned(),
            &|token| matches!(token, TokenTree::Ident(word) if test(&word.to_string())),
        )
    };
    has(&sounds_like_future) || has(&|word| word == "impl") && has(&|word| STREAMS.contains(&word))
}

fn sounds_like_future(name: &str) -> bool {
    name.ends_with("Future") || name.ends_with("Fut")
}

/// Whether the return type is a name that may stand for a boxed future or stream.
pub fn may_be_alias(item: &Item) -> bool {
    let tokens = return_type(item);
    let in_path = |token: &&TokenTree| {
        is_punct(token, ':') || matches!(token, TokenTree::Ident(word) if word != "where")
    };
    let path: Vec<String> = tokens.iter().take_while(in_path).map(ToString::to_string).collect();
    // A macro may stand for an `impl` too.
    let is_opaque =
        any_token(tokens.iter().cloned(), &|token| is_word(token, "impl") || is_punct(token, '!'));
    match (path.first().map(String::as_str), path.last()) {
        _ if is_opaque => false,
        (Some("fn" | "unsafe" | "extern" | "for" | "dyn"), _) => false,
        // An associated type, as in `Self::Result`.
        (Some("Self"), _) => path.len() > 1,
        (_, Some(last)) => !PLAIN.contains(&&**last),
        _ => tokens.first().is_some_and(|first| is_punct(first, '<') || is_fragment(first)),
    }
}

impl<'a> Returns<'a> {
    pub fn of(output: &'a ReturnType) -> Self {
        let ReturnType::Type(_, ty) = output else { return Self::Unit };
        match bare(ty) {
            Type::Never(_) => Self::Never,
            Type::ImplTrait(opaque) => {
                let stream = || stream_traits(&opaque.bounds).map_or(Self::ImplOther, Self::ImplStream);
                future_output(&opaque.bounds).map_or_else(stream, Self::ImplFuture)
            }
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

type Bounds = Punctuated<TypeParamBound, Token![+]>;

/// Those that a wrapper does not have by itself.
fn own_traits(bounds: &Bounds) -> Vec<&Path> {
    const AUTO: [&str; 6] = ["Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe", "Sized"];
    let traits = bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(&bound.path),
        _ => None,
    });
    traits
        .filter(|path| path.segments.last().is_some_and(|last| !AUTO.iter().any(|auto| last.ident == auto)))
        .collect()
}

/// Without what they say of associated types. `None` if one has parameters, which an item inside could not name.
fn stream_traits(bounds: &Bounds) -> Option<Vec<Path>> {
    let bare_trait = |path: &Path| {
        let mut path: Path = syn::parse2(path.to_token_stream()).ok()?;
        let last = path.segments.last_mut()?;
        let is_associated = |argument: &&GenericArgument| {
            matches!(argument, GenericArgument::AssocType(_) | GenericArgument::Constraint(_))
        };
        let is_bare = !matches!(last.arguments, PathArguments::Parenthesized(_))
            && arguments(last).iter().all(is_associated);
        last.arguments = PathArguments::None;
        is_bare.then_some(path)
    };
    let traits: Vec<Path> = own_traits(bounds).into_iter().map(bare_trait).collect::<Option<_>>()?;
    let names = traits.iter().filter_map(|path| path.segments.last());
    names.into_iter().any(|last| STREAMS.iter().any(|name| last.ident == name)).then_some(traits)
}

/// `Some` if the bounds are `Future` and nothing but auto traits and lifetimes.
fn future_output(bounds: &Bounds) -> Option<Option<&Type>> {
    let [future] = own_traits(bounds)[..] else { return None };
    let future = future.segments.last()?;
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
