//! Finding a crate's module files. It goes by tokens, so that it also sees into macros such as `cfg_if!`, and it takes
//! every file that any `cfg` might choose.

use super::tidy;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::path::{Path, PathBuf};
use syn::ext::IdentExt;

pub struct Module {
    pub file: PathBuf,
    /// Where the files of its own modules are.
    children: PathBuf,
}

impl Module {
    /// A crate's root, a `mod.rs`, or a file that `#[path]` names.
    pub fn with_own_folder(file: &Path) -> Self {
        let file = tidy(file);
        Self { children: file.with_file_name(""), file }
    }
}

#[derive(Default)]
pub struct Found {
    /// Not all of them exist.
    pub modules: Vec<Module>,
    /// The files that `include_str!` and `include_bytes!` name.
    pub quoted: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
struct Folders<'a> {
    of_file: &'a Path,
    /// What a `#[path]` starts from.
    of_paths: &'a Path,
    of_children: &'a Path,
}

pub fn find(module: &Module, tokens: TokenStream) -> Found {
    let of_file = &module.file.with_file_name("");
    let mut found = Found::default();
    found.search(tokens, Folders { of_file, of_paths: of_file, of_children: &module.children });
    found
}

impl Found {
    fn search(&mut self, tokens: TokenStream, folders: Folders<'_>) {
        use TokenTree::{Group, Ident, Punct};
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        // Those in the attributes of the item so far.
        let mut paths: Vec<String> = Vec::new();
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            let taken = match rest {
                [Ident(word), Ident(name), Punct(end), ..] if word == "mod" && end.as_char() == ';' => {
                    self.add(&name.unraw().to_string(), &std::mem::take(&mut paths), folders);
                    3
                }
                [Ident(word), Ident(name), Group(body), ..] if word == "mod" => {
                    let named =
                        std::mem::take(&mut paths).into_iter().map(|path| folders.of_paths.join(path));
                    for inner in named.chain([folders.of_children.join(name.unraw().to_string())]) {
                        self.search(
                            body.stream(),
                            Folders { of_paths: &inner, of_children: &inner, ..folders },
                        );
                    }
                    3
                }
                [Ident(word), Punct(_), Group(name), ..]
                    if word == "include_str" || word == "include_bytes" =>
                {
                    self.quoted.extend(text_of(name.stream()).map(|name| tidy(&folders.of_file.join(name))));
                    3
                }
                [Group(group), ..] => {
                    match group.delimiter() {
                        Delimiter::Bracket => paths.extend(paths_in(group.stream())),
                        Delimiter::Brace => paths.clear(),
                        _ => {}
                    }
                    self.search(group.stream(), folders);
                    1
                }
                _ => 1,
            };
            rest = &rest[taken..];
        }
    }

    fn add(&mut self, name: &str, paths: &[String], folders: Folders<'_>) {
        let children = tidy(&folders.of_children.join(name));
        self.modules.extend(paths.iter().map(|path| Module::with_own_folder(&folders.of_paths.join(path))));
        self.modules.push(Module::with_own_folder(&children.join("mod.rs")));
        self.modules.push(Module { file: children.with_extension("rs"), children });
    }
}

/// The values of each `path = ".."`, also inside a `cfg_attr`.
fn paths_in(attribute: TokenStream) -> Vec<String> {
    let tokens: Vec<TokenTree> = attribute.into_iter().collect();
    let at = |index: usize| match &tokens[index..] {
        [TokenTree::Ident(key), TokenTree::Punct(_), value, ..] if key == "path" => {
            Vec::from_iter(text_of(value.clone().into()))
        }
        [TokenTree::Group(group), ..] => paths_in(group.stream()),
        _ => Vec::new(),
    };
    (0..tokens.len()).flat_map(at).collect()
}

fn text_of(tokens: TokenStream) -> Option<String> {
    let first = tokens.into_iter().next()?;
    syn::parse2::<syn::LitStr>(first.into()).ok().map(|literal| literal.value())
}
