//! Saving a trace under a name.

use super::Format;
use crate::chunk::Progress;
use crate::error::Error;
use crate::file::{self, Access, Claim, create_unused};
use crate::os;
use crate::trace::Trace;
use std::fs;
use std::path::{Path, PathBuf};

impl Trace {
    /// Saves the trace in the format that the extension names: `.json`, `.json.gz`, `.pftrace`,
    /// `.html`, `.folded`, `.perfmark`, or with the feature `otlp`, `.otlp.json`.
    ///
    /// # Errors
    /// If the extension is unknown or the file cannot be written. An older file is then unharmed,
    /// unless its folder takes no new files, so that it had to be written in place.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        save(self, Format::of_path(path.as_ref())?, path.as_ref(), Access::Usual)
    }

    /// Saves the viewer's page, and prints and returns its path.
    ///
    /// It is named after the test or the program, and overwrites nothing. It goes to
    /// `target/perfmark` if the program runs from Cargo's folder, else to the temporary folder.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn view(&self) -> Result<PathBuf, Error> {
        let program = std::env::current_exe().unwrap_or_default();
        let target = program
            .ancestors()
            .find(|folder| folder.join("CACHEDIR.TAG").is_file())
            .map(|target| target.join("perfmark"));
        let (folder, access) = match target.filter(|folder| fs::create_dir_all(folder).is_ok()) {
            Some(folder) => (folder, Access::Usual),
            None if cfg!(target_family = "wasm") => (PathBuf::from("."), Access::Usual),
            None => (std::env::temp_dir(), Access::Private),
        };
        let name = self.page_name(program.parent().is_some_and(|folder| folder.ends_with("deps")));
        let numbered = |number| {
            folder.join(if number == 1 { format!("{name}.html") } else { format!("{name}-{number}.html") })
        };
        let (_, path) =
            create_unused(numbered, access).map_err(|cause| Error::at("save a page in", &folder, cause))?;
        save(self, Format::Html, &path, access).inspect_err(|_| _ = fs::remove_file(&path))?;
        // Past the test harness's capture, so that a passing test shows it too.
        os::warn(format_args!("open {}", path.display()));
        Ok(path)
    }

    /// The test harness names each test's thread after it.
    fn page_name(&self, is_test: bool) -> String {
        let thread = std::thread::current();
        let program = self.model.recordings.first().map_or("trace", |recording| &recording.program);
        let name =
            thread.name().filter(|&name| is_test && name != "main").unwrap_or(program).replace("::", "-");
        name.chars()
            .take(60)
            .map(|letter| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' })
            .collect()
    }
}

fn save(trace: &Trace, format: Format, path: &Path, access: Access) -> Result<(), Error> {
    file::replace(path, access, &|file| super::write(trace, format, file, &|_| ()))
        .map_err(|cause| Error::at("save", path, cause))
}

/// As [`Trace::save`], but it gives a sibling's name if another process of the claim's run has the path.
pub fn save_at_exit(
    trace: &Trace,
    path: &Path,
    claim: Option<&Claim>,
    progress: Progress<'_>,
) -> Result<Option<PathBuf>, Error> {
    let format = Format::of_path(path)?;
    file::replace_or_yield(path, claim, &|file| super::write(trace, format, file, progress))
        .map_err(|cause| Error::at("save", path, cause))
}
