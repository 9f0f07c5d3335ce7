//! The error type.

use std::path::Path;
use std::{fmt, io};

/// Why saving, opening, counting or configuring failed. Its message names the cause.
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<io::Error>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file or writer failed.
    Io,
    /// A path's extension names no format that this build writes.
    UnknownFormat,
    /// A file is not a `.perfmark` file, is damaged, or comes from a newer version.
    BadFile,
    /// A setting is invalid, or comes too late.
    Config,
    /// No site has the name that was asked for.
    NoSuchSite,
    /// The site that was asked for is switched off.
    SiteOff,
    /// Marks were lost, so a count could be too low.
    MarksLost,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    pub(crate) fn io(doing: impl fmt::Display, cause: io::Error) -> Self {
        Self { kind: ErrorKind::Io, message: format!("cannot {doing}: {cause}"), source: Some(cause) }
    }

    pub(crate) fn at(verb: &str, path: &Path, cause: io::Error) -> Self {
        Self::io(format_args!("{verb} {}", path.display()), cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The message, since `unwrap` and `main` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_ref().map(|cause| cause as _)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.source.as_ref().map_or(io::ErrorKind::Other, io::Error::kind), error)
    }
}
