//! Putting a trace in a file: whole or not at all.

use super::Format;
use crate::error::Error;
use crate::os;
use crate::trace::Trace;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Usual,
    Private,
}

impl Trace {
    /// Saves the trace in the format that the extension names: `.json`, `.json.gz`, `.pftrace`,
    /// `.html`, `.folded` or `.perfmark`.
    ///
    /// # Errors
    /// If the extension is unknown or the file cannot be written. An older file is then unharmed.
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

pub fn save(trace: &Trace, format: Format, path: &Path, access: Access) -> Result<(), Error> {
    replace(path, access, |file| super::write(trace, format, file))
        .map_err(|cause| Error::at("save", path, cause))
}

/// Writes beside the file and renames.
fn replace(
    path: &Path,
    access: Access,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // A link stays a link, and a pipe or device is written to, not replaced.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let older = fs::metadata(&path).ok();
    if older.as_ref().is_some_and(|older| !older.is_file()) {
        return write(&mut File::options().write(true).open(&path)?);
    }
    let (file, draft) = create_unused(
        |number| path.with_file_name(format!(".perfmark-{}-{number}.tmp", os::process_id())),
        access,
    )?;
    let finish = || {
        if let Some(older) = older {
            _ = file.set_permissions(older.permissions());
        }
        write(&mut Bounded { file, written: 0 })?;
        fs::rename(&draft, &path)
    };
    finish().inspect_err(|_| _ = fs::remove_file(&draft))
}

fn create_unused(path: impl Fn(u32) -> PathBuf, access: Access) -> io::Result<(File, PathBuf)> {
    let mut options = File::options();
    options.write(true).create_new(true);
    if access == Access::Private {
        os::make_private(&mut options);
    }
    let mut attempts = (1..u32::MAX).map(path).map(|path| Ok((options.open(&path)?, path)));
    let is_taken = |attempt: &io::Result<_>| {
        attempt.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::AlreadyExists)
    };
    attempts.find(|attempt| !is_taken(attempt)).unwrap_or_else(|| Err(io::ErrorKind::AlreadyExists.into()))
}

/// Fails at the process's limit on file size, where the system would kill the host instead.
struct Bounded {
    file: File,
    written: u64,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        os::check_file_size(self.written + bytes.len() as u64)?;
        self.file.write(bytes).inspect(|&count| self.written += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
