//! The command line: a few flags of our own among Cargo's.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

pub const HELP: &str = "\
Profiles a Cargo project with no edit: it traces every function of the workspace, runs the program once, and prints
where the time went. Functions that turn out to be too small are left out of the next build.

Usage: cargo perfmark run|test|bench [OPTIONS] [CARGO'S OWN ARGUMENTS]

Options:
  -o, --output <FILE>  Also save the trace there: .perfmark, .html, .pftrace, .json, .json.gz or .folded
      --also <CRATE>   Trace this dependency too. Repeatable
      --allocations    Count allocations too
      --fresh          Forget which functions were too small
  -h, --help           Print this

Examples:
  cargo perfmark run --release -- input.txt
  cargo perfmark test --release parser --also serde_json
  cargo perfmark run --release -o before/1.perfmark
";

/// Those of Cargo's flags that are followed by a value, which is then no argument of the program.
const WITH_VALUE: [&str; 18] = [
    "-p",
    "--package",
    "--exclude",
    "--bin",
    "--example",
    "--test",
    "--bench",
    "-F",
    "--features",
    "-j",
    "--jobs",
    "--profile",
    "--target",
    "--manifest-path",
    "--message-format",
    "--color",
    "--config",
    "-Z",
];

#[derive(Default)]
pub struct Arguments {
    /// `run`, `test` or `bench`.
    pub action: String,
    pub output: Option<PathBuf>,
    pub also: Vec<String>,
    pub counts_allocations: bool,
    pub is_fresh: bool,
    pub target_folder: Option<PathBuf>,
    /// Cargo's flags, each with its value.
    flags: Vec<(String, Option<OsString>)>,
    /// A test's name, or what is for the program.
    rest: Vec<OsString>,
}

impl Arguments {
    /// `None` if they ask for help.
    pub fn parse(arguments: &[OsString]) -> io::Result<Option<Self>> {
        // Cargo passes the name of its subcommand.
        let mut words = arguments.iter().cloned().peekable();
        words.next_if(|first| first == "perfmark");
        let action = match words.next().as_deref().map(|word| word.to_string_lossy()).as_deref() {
            None | Some("-h" | "--help" | "help") => return Ok(None),
            Some("run" | "r") => "run",
            Some("test" | "t") => "test",
            Some("bench") => "bench",
            Some(other) => return Err(io::Error::other(format!("write run, test or bench, not {other:?}"))),
        };
        let mut parsed = Self { action: action.to_owned(), ..Self::default() };
        while let Some(word) = words.next() {
            let Some(text) =
                word.to_str().filter(|text| text.starts_with('-') && !matches!(*text, "-" | "--"))
            else {
                let ends_flags = word == "--" || action == "run";
                parsed.rest.push(word);
                parsed.rest.extend(words.by_ref().take(if ends_flags { usize::MAX } else { 0 }));
                continue;
            };
            let (flag, mut attached) = match text.split_once('=').filter(|_| text.starts_with("--")) {
                Some((flag, value)) => (flag, Some(OsString::from(value))),
                None => (text, None),
            };
            // Without a value, some of Cargo's flags list the choices.
            let mut value = || {
                attached.take().or_else(|| words.next_if(|next| !next.as_encoded_bytes().starts_with(b"-")))
            };
            let mut needed = || value().ok_or_else(|| io::Error::other(format!("{flag} needs a value")));
            match flag {
                "-h" | "--help" => return Ok(None),
                "-o" | "--output" => parsed.output = Some(needed()?.into()),
                "--also" => parsed
                    .also
                    .extend(needed()?.to_string_lossy().split(',').map(|name| name.trim().to_owned())),
                "--allocations" => parsed.counts_allocations = true,
                "--fresh" => parsed.is_fresh = true,
                "--target-dir" => parsed.target_folder = Some(needed()?.into()),
                _ if WITH_VALUE.contains(&flag) => parsed.flags.push((flag.to_owned(), value())),
                _ => parsed.flags.push((text.to_owned(), None)),
            }
        }
        Ok(Some(parsed))
    }

    /// Those of Cargo's flags that pass the test, as words.
    pub fn flags_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<OsString> {
        let wanted = self.flags.iter().filter(|(flag, _)| is_wanted(flag));
        wanted.flat_map(|(flag, value)| [flag.into()].into_iter().chain(value.clone())).collect()
    }

    pub fn rest(&self) -> &[OsString] {
        &self.rest
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|(own, _)| own == flag)
    }

    /// The name of its folder. Profiles that share one share their builds.
    pub fn profile(&self) -> String {
        let named =
            self.flags.iter().rfind(|(flag, _)| flag == "--profile").and_then(|(_, value)| value.as_ref());
        // As in `-qr`.
        let has_short_flag = |(flag, _): &(String, _)| flag.trim_matches(['q', 'v', '-']) == "r";
        match named.map(|name| name.to_string_lossy()).as_deref() {
            Some("dev" | "test") => "debug".to_owned(),
            Some("bench") => "release".to_owned(),
            Some(name) => name.replace('/', "_"),
            None if self.action == "bench"
                || self.has("--release")
                || self.flags.iter().any(has_short_flag) =>
            {
                "release".to_owned()
            }
            None => "debug".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Arguments;

    fn parse(line: &str) -> Arguments {
        Arguments::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>()).unwrap().unwrap()
    }

    #[test]
    fn the_programs_arguments_are_not_ours() {
        for line in [
            "perfmark run -qr --bin app -o a.html input -o b",
            "run --bin=app -r --output=a.html -- input -o b",
        ] {
            let parsed = parse(line);
            assert_eq!(parsed.output.as_deref(), Some("a.html".as_ref()), "{line}");
            assert!(parsed.rest().ends_with(&["input", "-o", "b"].map(Into::into)), "{line}");
            assert_eq!(parsed.flags_where(|flag| flag == "--bin"), ["--bin", "app"], "{line}");
            assert_eq!(parsed.profile(), "release", "{line}");
        }
    }

    #[test]
    fn flags_may_follow_a_tests_name() {
        let parsed = parse("test parser --also a,b --profile test -- --fresh");
        assert_eq!((parsed.profile(), parsed.is_fresh), ("debug".into(), false));
        assert_eq!(parsed.rest(), ["parser", "--", "--fresh"]);
        assert_eq!(parsed.also, ["a", "b"]);
    }
}
