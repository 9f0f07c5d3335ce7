//! Puts an attribute on every function of a crate.

use crate::project::Project;
use quote::ToTokens;
use std::path::Path;
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Signature};

struct Annotator(Vec<Attribute>);

impl Annotator {
    fn add(&self, attributes: &mut Vec<Attribute>, signature: &Signature) {
        attributes.extend(self.0.iter().filter(|_| signature.constness.is_none()).cloned());
    }
}

impl VisitMut for Annotator {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.add(&mut function.attrs, &function.sig);
        visit_mut::visit_item_fn_mut(self, function);
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut syn::ImplItemFn) {
        self.add(&mut function.attrs, &function.sig);
        visit_mut::visit_impl_item_fn_mut(self, function);
    }

    fn visit_trait_item_fn_mut(&mut self, function: &mut syn::TraitItemFn) {
        if function.default.is_some() {
            self.add(&mut function.attrs, &function.sig);
        }
    }
}

pub fn copy(source: &Path, project: &Project, attribute: &str) {
    let mut annotator = Annotator(Attribute::parse_outer.parse_str(attribute).expect("an attribute"));
    let files = walkdir::WalkDir::new(source).into_iter().flatten().map(walkdir::DirEntry::into_path);
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")) {
        let mut file =
            syn::parse_file(&std::fs::read_to_string(&path).expect("a source file")).expect("Rust");
        annotator.visit_file_mut(&mut file);
        // A peer's expansion may name `std`'s prelude.
        file.attrs.retain(|attribute| !attribute.path().is_ident("no_std"));
        project
            .write(path.strip_prefix(source).expect("a file inside"), &file.into_token_stream().to_string());
    }
}
