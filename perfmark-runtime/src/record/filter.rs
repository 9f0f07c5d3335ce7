//! Filters such as `app::db,-app::db::pool`.

use super::name::{Identity, Spelling};

const SEPARATORS: [char; 2] = [',', ';'];
/// A name with more separators in it is not found.
const MOST_PIECES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    terms: Vec<Term>,
}

#[derive(Clone, Debug)]
struct Term {
    text: String,
    allows: bool,
}

/// What a filter looks at.
pub struct Candidate {
    path: String,
    /// The names that a summary may print for it, and that are no part of its path.
    other_names: [String; 2],
}

impl From<Identity<'_>> for Candidate {
    fn from(site: Identity<'_>) -> Self {
        let other_names =
            [Spelling::WithTrait, Spelling::WithLocation].map(|spelling| site.spelled(spelling));
        Self { path: site.spelled(Spelling::Path), other_names }
    }
}

impl Filter {
    /// A separator ends a term, unless it is part of the name of one of these sites, as in `(A, B)::fmt`.
    pub fn parse(text: &str, sites: &[Candidate]) -> Self {
        let with_separators: Vec<&Candidate> = sites
            .iter()
            .filter(|site| site.other_names.iter().any(|name| name.contains(SEPARATORS)))
            .collect();
        let names_one =
            |typed: &&str| with_separators.iter().any(|site| Term::parse(typed).reach(site).is_some());
        let (mut terms, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let ends = rest.match_indices(SEPARATORS).map(|(end, _)| end).chain([rest.len()]);
            let choices: Vec<&str> = ends.take(MOST_PIECES).map(|end| &rest[..end]).collect();
            let typed = choices[1..].iter().copied().rfind(names_one).unwrap_or(choices[0]);
            terms.extend((!typed.trim().is_empty()).then(|| Term::parse(typed)));
            rest = rest.get(typed.len() + 1..).unwrap_or_default();
        }
        Self { terms }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// The term that reaches furthest into the path decides, and of equals the last. With none, a
    /// site is on unless the filter lists what to allow.
    pub fn allows(&self, site: &Candidate) -> bool {
        let matches = self.terms.iter().filter_map(|term| Some((term.reach(site)?, term.allows)));
        match matches.max_by_key(|&(reach, _)| reach) {
            Some((_, allows)) => allows,
            None => self.terms.iter().all(|term| !term.allows),
        }
    }

    /// The terms that are probably typing errors.
    pub fn unmatched<'a>(&'a self, sites: &'a [Candidate]) -> impl Iterator<Item = &'a str> {
        let terms = self.terms.iter().filter(|term| !sites.iter().any(|site| term.reach(site).is_some()));
        terms.map(|term| term.text.as_str()).filter(|text| !text.is_empty())
    }
}

impl Term {
    fn parse(typed: &str) -> Self {
        let typed = typed.trim();
        let name = typed.trim_start_matches(['-', '+', '!', ':', ' ']).trim_end_matches(['*', ':', '.']);
        Self { text: name.to_owned(), allows: !typed.starts_with(['-', '!']) }
    }

    /// A name with a trait or a location says more than any part of the path.
    fn reach(&self, site: &Candidate) -> Option<usize> {
        self.reach_in(&site.path).or_else(|| site.other_names.contains(&self.text).then_some(usize::MAX))
    }

    /// Where the term's last run of whole segments ends in the path. `*` alone matches every path.
    fn reach_in(&self, path: &str) -> Option<usize> {
        if self.text.is_empty() {
            return Some(0);
        }
        // People type a crate's name as Cargo spells it.
        [self.text.clone(), self.text.replace('-', "_")].iter().find_map(|text| {
            path.rmatch_indices(text.as_str()).find_map(|(start, _)| {
                let (before, after) = (&path[..start], &path[start + text.len()..]);
                let whole = (before.is_empty() || before.ends_with("::"))
                    && (after.is_empty() || after.starts_with("::") || after.starts_with('.'));
                whole.then_some(start + text.len())
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Candidate, Filter, Identity};

    fn allows(filter: &str, path: &str) -> bool {
        let (module, name) = path.split_once("::").unwrap();
        let site = [Candidate::from(Identity { name, of_trait: "Debug", module, file: "a.rs", line: 7 })];
        Filter::parse(filter, &site).allows(&site[0])
    }

    #[test]
    fn the_most_specific_term_decides() {
        for text in ["app::db,-app::db::pool", " -app::db::pool , app::db::* ,", "db;!pool"] {
            assert!(allows(text, "app::db::query"), "{text}");
            assert!(!allows(text, "app::db::pool::get"), "{text}");
            assert!(!allows(text, "app::dbx::query"), "{text}");
            assert!(!allows(text, "app::web::serve"), "{text}");
        }
    }

    #[test]
    fn names_dotted_prefixes_and_cargo_spellings_match() {
        assert!(allows("Pool::get", "app::Pool::get"));
        assert!(allows("cache", "app::cache.miss"));
        assert!(allows("my-app", "my_app::run"));
        assert!(allows("-noisy", "app::run"));
        assert!(allows("*,-noisy", "app::run"));
        assert!(!allows("-*", "app::run"));
    }

    #[test]
    fn lengthened_names_and_those_with_separators_match() {
        assert!(!allows("-<Pool as Debug>::fmt", "app::Pool::fmt"));
        assert!(allows("-<Pool as Display>::fmt", "app::Pool::fmt"));
        assert!(!allows("-run (a.rs:7),run", "app::run"));
        assert!(allows("-run (a.rs:8)", "app::run"));
        assert!(!allows("-x,-(A, B)::fmt,-y", "app::(A, B)::fmt"));
        assert!(!allows("-<[u8; 4] as Debug>::fmt", "app::[u8; 4]::fmt"));
    }
}
