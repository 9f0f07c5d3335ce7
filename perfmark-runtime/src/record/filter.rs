//! Filters such as `app::db,-app::db::pool`.

#[derive(Clone, Debug, Default)]
pub struct Filter {
    terms: Vec<Term>,
}

#[derive(Clone, Debug)]
struct Term {
    text: String,
    allows: bool,
}

impl Filter {
    pub fn parse(text: &str) -> Self {
        let terms = text.split([',', ';']).map(|term| {
            let term = term.trim();
            let name = term.trim_start_matches(['-', '+', '!', ':', ' ']).trim_end_matches(['*', ':', '.']);
            (term, Term { text: name.to_owned(), allows: !term.starts_with(['-', '!']) })
        });
        Self { terms: terms.filter(|(typed, _)| !typed.is_empty()).map(|(_, term)| term).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// The term that reaches furthest into the path decides, and of equals the last. With none, a
    /// site is on unless the filter lists what to allow.
    pub fn allows(&self, path: &str) -> bool {
        let matches = self.terms.iter().filter_map(|term| Some((term.reach(path)?, term.allows)));
        match matches.max_by_key(|&(reach, _)| reach) {
            Some((_, allows)) => allows,
            None => self.terms.iter().all(|term| !term.allows),
        }
    }

    /// The terms that are probably typing errors.
    pub fn unmatched<'a>(&'a self, paths: &'a [String]) -> impl Iterator<Item = &'a str> {
        let terms = self.terms.iter().filter(|term| !paths.iter().any(|path| term.reach(path).is_some()));
        terms.map(|term| term.text.as_str()).filter(|text| !text.is_empty())
    }
}

impl Term {
    /// Where the term's last run of whole segments ends in the path. `*` alone matches every path.
    fn reach(&self, path: &str) -> Option<usize> {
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
    use super::Filter;

    #[test]
    fn the_most_specific_term_decides() {
        for text in ["app::db,-app::db::pool", " -app::db::pool , app::db::* ,", "db;!pool"] {
            let filter = Filter::parse(text);
            assert!(filter.allows("app::db::query"), "{text}");
            assert!(!filter.allows("app::db::pool::get"), "{text}");
            assert!(!filter.allows("app::dbx::query"), "{text}");
            assert!(!filter.allows("app::web::serve"), "{text}");
        }
    }

    #[test]
    fn names_dotted_prefixes_and_cargo_spellings_match() {
        assert!(Filter::parse("Pool::get").allows("app::Pool::get"));
        assert!(Filter::parse("cache").allows("app::cache.miss"));
        assert!(Filter::parse("my-app").allows("my_app::run"));
        assert!(Filter::parse("-noisy").allows("app::run"));
        assert!(Filter::parse("*,-noisy").allows("app::run"));
        assert!(!Filter::parse("-*").allows("app::run"));
    }
}
