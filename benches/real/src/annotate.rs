//! Puts an attribute on every function of a crate.
//!
//! The lines stay as they are. Printed again, a file would be one line, in which rustc is slow to find places.

use crate::project::Project;
use std::collections::HashSet;
use std::path::Path;
use syn::Signature;
use syn::visit::{self, Visit};

/// The lines on which functions begin, from 1.
#[derive(Default)]
struct Functions(HashSet<usize>);

impl<'a> Visit<'a> for Functions {
    fn visit_signature(&mut self, signature: &'a Signature) {
        if signature.constness.is_none() {
            self.0.insert(signature.fn_token.span.start().line);
        }
    }

    fn visit_trait_item_fn(&mut self, function: &'a syn::TraitItemFn) {
        if function.default.is_some() {
            visit::visit_trait_item_fn(self, function);
        }
    }
}

fn annotated(source: &str, attribute: &str) -> String {
    let mut functions = Functions::default();
    functions.visit_file(&syn::parse_file(source).expect("Rust"));
    let lines = source.lines().zip(1..).map(|(line, number)| match line {
        // A peer's expansion may name `std`'s prelude.
        "#![no_std]" => "\n".to_owned(),
        _ if functions.0.contains(&number) => format!("{attribute} {line}\n"),
        _ => format!("{line}\n"),
    });
    lines.collect()
}

pub fn copy(source: &Path, project: &Project, attribute: &str) {
    let files = walkdir::WalkDir::new(source).into_iter().flatten().map(walkdir::DirEntry::into_path);
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")) {
        let text = std::fs::read_to_string(&path).expect("a source file");
        project.write(path.strip_prefix(source).expect("a file inside"), &annotated(&text, attribute));
    }
}
