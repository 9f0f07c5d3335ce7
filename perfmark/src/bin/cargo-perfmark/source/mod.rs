//! Reading a crate's sources, and making their traced copies.

mod items;
mod modules;

pub use items::Function;

use items::{Form, GlobalAllocator, Items};

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

/// The name under which traced crates know perfmark, whether they depend on it or not.
pub const CRATE_NAME: &str = "__perfmark";
/// Each traced `async fn` nests its future a few types deeper.
const RECURSION_LIMIT: u64 = 4096;

pub struct SourceFile {
    /// It is absolute, and has no `..`.
    pub path: PathBuf,
    /// With the lines of the file, and without its byte order mark and its shebang.
    text: String,
    pub items: Items,
}

/// A crate's module files, as far as they parse.
pub struct Sources {
    /// The root is the first.
    pub files: Vec<SourceFile>,
    /// Those that the crate also reads as text, and that must therefore stay as they are.
    pub quoted: Vec<PathBuf>,
}

/// What to add to a crate.
pub struct Additions<'a> {
    pub traces: &'a dyn Fn(&Function) -> bool,
    pub counts_allocations: bool,
    /// Otherwise only one of its own can count.
    pub adds_allocator: bool,
}

impl Sources {
    /// `None` if the root does not parse, which rustc will explain.
    pub fn of_crate(root: &Path) -> Option<Self> {
        let mut files: Vec<SourceFile> = Vec::new();
        let mut quoted = BTreeSet::new();
        let mut seen = BTreeSet::new();
        let mut to_read = vec![modules::Module::with_own_folder(root)];
        while let Some(module) = to_read.pop() {
            let Some(file) =
                seen.insert(module.file.clone()).then(|| SourceFile::open(&module.file)).flatten()
            else {
                continue;
            };
            let found = modules::find(&module, file.text.parse().ok()?);
            to_read.extend(found.modules);
            quoted.extend(found.quoted);
            files.push(file);
        }
        let quoted =
            files.iter().map(|file| file.path.clone()).filter(|path| quoted.contains(path)).collect();
        (!files.is_empty()).then_some(Self { files, quoted })
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.changeable().flat_map(|(_, file)| &file.items.functions)
    }

    /// Each file that may be changed, with its new text.
    pub fn copies(&self, additions: &Additions<'_>) -> Vec<(&Path, String)> {
        self.changeable().map(|(index, file)| (&*file.path, file.copy(index == 0, additions))).collect()
    }

    fn changeable(&self) -> impl Iterator<Item = (usize, &SourceFile)> {
        self.files.iter().enumerate().filter(|(_, file)| !self.quoted.contains(&file.path))
    }
}

impl SourceFile {
    pub fn open(path: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(path).ok()?;
        let text = text.trim_start_matches('\u{feff}');
        let syntax = syn::parse_file(text).ok();
        // The parser's offsets count from after the shebang.
        let shebang = syntax.as_ref().and_then(|syntax| syntax.shebang.as_ref()).map_or(0, String::len);
        let text = text[shebang..].to_owned();
        text.parse::<proc_macro2::TokenStream>().ok()?;
        let items = syntax.map_or_else(Items::unreadable, |syntax| Items::of_file(path, &syntax, &text));
        Some(Self { path: path.to_owned(), text, items })
    }

    /// Every line stays where it is.
    fn copy(&self, is_root: bool, additions: &Additions<'_>) -> String {
        let mut edits: Vec<Edit> = Vec::from_iter(is_root.then(|| self.recursion_limit()));
        for own in &self.items.allocators {
            let GlobalAllocator { marker, end, name, type_text, counts_already, conditions } = own;
            let inner = format!("::{CRATE_NAME}::__private::InStatic");
            let counts = additions.counts_allocations && !counts_already;
            let wrapper = allocator(&format!("{inner}<{type_text}>"), &format!("{inner}(&{name})"), counts);
            edits.extend([
                (marker.clone(), "allow(unused)".to_owned()),
                at(*end, format!("{conditions}{wrapper}")),
            ]);
        }
        let traced = self.items.functions.iter().filter(|function| (additions.traces)(function));
        edits.extend(traced.flat_map(tracing_of));
        if is_root {
            let system = format!("::{CRATE_NAME}::__private::System");
            let allocator =
                if additions.adds_allocator { allocator(&system, &system, true) } else { String::new() };
            // The edition of 2015 needs the crate to be declared.
            edits.push(at(self.text.len(), format!("\nextern crate {CRATE_NAME};\n{allocator}")));
        }
        // Those at one place stay in the order above.
        edits.sort_by_key(|(range, _)| range.start);
        let (mut copy, mut copied) = (String::new(), 0);
        for (range, text) in edits {
            copy.extend([&self.text[copied..range.start], &text]);
            copied = range.end;
        }
        copy + &self.text[copied..]
    }

    fn recursion_limit(&self) -> Edit {
        match &self.items.recursion_limit {
            Some((place, own)) => {
                (place.clone(), format!("\"{}\"", own.saturating_mul(8).max(RECURSION_LIMIT)))
            }
            None => at(0, format!("#![recursion_limit = \"{RECURSION_LIMIT}\"] ")),
        }
    }
}

/// What to replace, and with what.
type Edit = (Range<usize>, String);

fn at(offset: usize, text: String) -> Edit {
    (offset..offset, text)
}

fn tracing_of(function: &Function) -> Vec<Edit> {
    let (perfmark, title) = (format!("::{CRATE_NAME}"), &function.title);
    match &function.form {
        // The hidden option has it yield to the user's own attribute, and pass over what cannot be traced.
        Form::Item(start) => {
            vec![at(*start, format!("#[{perfmark}::traced(__inherited, crate = {perfmark})] "))]
        }
        Form::Closure(body) => vec![
            at(body.start, format!("{{ let __perfmark_task = {perfmark}::task!({title:?}); ")),
            at(body.end, " }".to_owned()),
        ],
        Form::Future(block) => {
            vec![
                at(block.start, format!("{perfmark}::task_async!({title:?}; ")),
                at(block.end, ")".to_owned()),
            ]
        }
    }
}

fn allocator(inner_type: &str, inner: &str, counts: bool) -> String {
    let definition = match counts {
        true => format!("::{CRATE_NAME}::Allocator<{inner_type}> = ::{CRATE_NAME}::Allocator::new({inner})"),
        false => format!("{inner_type} = {inner}"),
    };
    format!("const _: () = {{ #[global_allocator] static __PERFMARK: {definition}; }};")
}

/// Without `.` and `..`, as far as the text tells.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = tidy.pop(),
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    tidy
}
