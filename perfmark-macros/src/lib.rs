//! The attribute and macros of [perfmark](https://docs.rs/perfmark).
//!
//! Depend on `perfmark`: what these expand to is not a stable interface.

mod body;
mod calls;
mod container;
mod fragments;
mod function;
mod item;
mod limit;
mod options;
mod site;
mod tags;

use item::{Item, Kind};
use options::Options;
use proc_macro::TokenStream;

/// Whether the program that is being built can record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Recording,
    Unrecorded,
}

#[allow(missing_docs, reason = "perfmark documents it")]
#[proc_macro_attribute]
pub fn traced(arguments: TokenStream, item: TokenStream) -> TokenStream {
    attribute(arguments, item, Mode::Recording)
}

#[allow(missing_docs, reason = "perfmark documents it")]
#[proc_macro_attribute]
pub fn traced_unrecorded(arguments: TokenStream, item: TokenStream) -> TokenStream {
    attribute(arguments, item, Mode::Unrecorded)
}

/// All function-like macros. The input is the macro's name, `$crate`, and the user's arguments.
#[doc(hidden)]
#[proc_macro]
pub fn call(input: TokenStream) -> TokenStream {
    calls::expand(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// This crate's own files, as an array of paths and bytes: `cargo perfmark` builds them with the user's toolchain.
#[cfg(feature = "sources")]
#[doc(hidden)]
#[proc_macro]
pub fn sources(_: TokenStream) -> TokenStream {
    use include_dir::{Dir, include_dir};
    static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");
    let (mut files, mut folders) = (Vec::new(), vec![&SOURCES]);
    while let Some(folder) = folders.pop() {
        files.extend(folder.files().map(|file| {
            let path = format!("src/{}", file.path().display());
            let bytes = proc_macro2::Literal::byte_string(file.contents());
            quote::quote!((#path, #bytes.as_slice()))
        }));
        folders.extend(folder.dirs());
    }
    quote::quote!([#(#files),*]).into()
}

/// On an error the item is emitted as it came, so that no further errors follow.
fn attribute(arguments: TokenStream, tokens: TokenStream, mode: Mode) -> TokenStream {
    let mut item = Item::new(tokens.into());
    let options = Options::parse(arguments.into());
    // That of `cargo perfmark` comes first, and a container's may have limits.
    if options.as_ref().is_ok_and(|options| options.inherited) && item.has_inherited_attribute() {
        return item.tokens().into();
    }
    item.remove_inherited_attributes();
    let expansion = options.and_then(|options| expand(&options, &item, mode));
    let tokens = expansion.unwrap_or_else(|error| {
        let mut tokens = error.into_compile_error();
        tokens.extend(item.tokens());
        tokens
    });
    tokens.into()
}

fn expand(options: &Options, item: &Item, mode: Mode) -> syn::Result<proc_macro2::TokenStream> {
    if let Some(second) = item.second_attribute() {
        if options.inherited || options.is_empty() {
            return Ok(item.tokens());
        }
        return Err(syn::Error::new(second, "`#[traced]` stands here twice: put all options in one"));
    }
    match item.kind {
        _ if options.skip => Ok(item.tokens()),
        Kind::Function => function::expand(options, item, mode),
        Kind::Container => container::expand(options, item),
        _ if item.name().is_some_and(|name| name.to_string().starts_with("Mock")) => Err(syn::Error::new(
            proc_macro2::Span::call_site(),
            "mockall copies attributes to its mock: trace an `impl` that is not mocked, \
             or write `#[cfg_attr(not(test), traced)]`",
        )),
        Kind::Braced | Kind::Terminated => Err(syn::Error::new(
            item.keyword_span(),
            "`#[traced]` goes on a function, an `impl`, a `trait` or an inline `mod`",
        )),
    }
}
