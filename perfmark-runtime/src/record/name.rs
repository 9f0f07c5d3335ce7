//! Reading `Type::method` out of a `type_name`.
//!
//! That text has no stable format, so whatever is not understood falls back to the function's name.

use super::site::Callsite;

pub struct Names {
    /// `function` or `Type::method`.
    pub name: String,
    /// The trait that the method implements, or nothing.
    pub of_trait: String,
}

pub fn names(site: &Callsite) -> Names {
    let owner = site.path.and_then(|path| owner(path(), site.module));
    match owner {
        Some((ty, of_trait)) => Names { name: format!("{ty}::{}", site.name), of_trait },
        None => Names { name: site.name.to_owned(), of_trait: String::new() },
    }
}

/// All that tells a site from others.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub name: &'a str,
    pub of_trait: &'a str,
    pub module: &'a str,
    pub file: &'a str,
    pub line: u32,
}

/// The ways to lengthen a name that another site has too, in the order in which they are tried.
#[derive(Clone, Copy)]
pub enum Spelling {
    WithTrait,
    WithLastModule,
    Path,
    WithLocation,
}

impl Spelling {
    pub const ALL: [Self; 4] = [Self::WithTrait, Self::WithLastModule, Self::Path, Self::WithLocation];
}

impl Names {
    pub fn identity<'a>(&'a self, site: &'a Callsite) -> Identity<'a> {
        let Callsite { module, file, line, .. } = *site;
        Identity { name: &self.name, of_trait: &self.of_trait, module, file, line }
    }
}

impl Identity<'_> {
    /// Just its name, where the spelling has nothing to add.
    pub fn spelled(self, spelling: Spelling) -> String {
        let Self { name, of_trait, module, file, line } = self;
        match (spelling, name.rsplit_once("::"), module.rsplit("::").next()) {
            (Spelling::WithTrait, Some((ty, method)), _) if !of_trait.is_empty() => {
                format!("<{ty} as {of_trait}>::{method}")
            }
            (Spelling::WithLastModule, _, Some(last)) if !last.is_empty() => format!("{last}::{name}"),
            (Spelling::Path, ..) if !module.is_empty() => format!("{module}::{name}"),
            (Spelling::WithLocation, ..) if !file.is_empty() => format!("{name} ({file}:{line})"),
            _ => name.to_owned(),
        }
    }
}

/// The type and trait of the function that holds the item named `path`.
fn owner(path: &str, module: &str) -> Option<(String, String)> {
    let segments = split(path, "::");
    // The last two are the function and the item in it.
    let mut outward = segments.iter().rev().filter(|segment| !segment.starts_with('{'));
    let owner = *outward.nth(2)?;
    let Some(inner) = owner.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) else {
        let is_module = segments.len() <= module.split("::").count() + 2;
        // A lower-case owner is a function around this one.
        let is_type = owner.starts_with(char::is_uppercase) || owner.contains('<');
        return (is_type && !is_module).then(|| (short(owner), String::new()));
    };
    let (ty, of_trait) = match inner.strip_prefix("impl ") {
        Some(header) => match split(header, " for ")[..] {
            [of_trait, ty] => (ty, of_trait),
            _ => (header, ""),
        },
        None => match split(inner, " as ")[..] {
            [ty, of_trait] => (ty, of_trait),
            _ => (inner, ""),
        },
    };
    // A blanket impl has no type to name.
    let blanket = ty.trim_start_matches(['&', ' ']).trim_start_matches("mut ") == "_";
    Some(if blanket { (short(of_trait), String::new()) } else { (short(ty), short(of_trait)) })
}

/// Splits where `separator` stands outside all brackets.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, letter) in text.char_indices() {
        match letter {
            '<' | '(' | '[' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | ']' => depth -= 1,
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                pieces.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    pieces
}

/// A type without its modules and generic arguments.
fn short(ty: &str) -> String {
    let (mut out, mut word_start, mut depth, mut last) = (String::new(), 0, 0, ' ');
    for letter in ty.chars() {
        match letter {
            '<' => depth += 1,
            '>' if last != '-' => depth -= 1,
            _ if depth > 0 => {}
            ':' => out.truncate(word_start),
            _ => {
                out.push(letter);
                if !(letter.is_alphanumeric() || matches!(letter, '_' | '{' | '}')) {
                    word_start = out.len();
                }
            }
        }
        last = letter;
    }
    out
}

#[cfg(test)]
mod tests {
    #[test]
    fn owners_are_read_through_brackets() {
        for (path, expected) in [
            ("a::f::Here", None),
            ("a::f::{{closure}}::Here", None),
            ("a::outer::inner::Here", None),
            ("a::S::m::Here", Some(("S", ""))),
            ("a::G<_>::m::{{closure}}::Here", Some(("G", ""))),
            ("a::test::{{closure}}::Local::m::Here", Some(("Local", ""))),
            ("<a::S as a::Tr>::m::Here", Some(("S", "Tr"))),
            ("<a::S<'_, _> as core::convert::From<b::T<u8>>>::from::Here", Some(("S", "From"))),
            ("<_ as a::Tr>::m::Here", Some(("Tr", ""))),
            ("<&mut _ as a::Tr>::m::Here", Some(("Tr", ""))),
            ("<&[a::S] as a::Tr>::m::Here", Some(("&[S]", "Tr"))),
            ("a::<impl b::S>::m::Here", Some(("S", ""))),
            ("a::<impl b::Tr for fn(u8) -> u8>::m::Here", Some(("fn(u8) -> u8", "Tr"))),
            ("<dyn a::Tr>::m::Here", Some(("dyn Tr", ""))),
            ("", None),
            (">>::<", None),
        ] {
            let found = super::owner(path, "a");
            assert_eq!(found.as_ref().map(|(ty, tr)| (ty.as_str(), tr.as_str())), expected, "{path}");
        }
    }
}
