//! The writers: one file for each format, each written from a [`Trace`].

mod excerpt;
mod folded;
mod html;
#[cfg(feature = "json")]
mod json;
mod native;
#[cfg(feature = "otlp")]
pub mod otlp;
mod page_data;
mod pftrace;
mod prometheus;
mod proto;
mod save;
mod scheduler;
mod streamed;
mod thinning;
mod timeline;

pub use folded::frame_name;
#[cfg(feature = "sources")]
pub use html::viewer_files;
pub use prometheus::Exposition;
pub use save::save_at_exit;

use crate::chunk::Progress;
use crate::error::{Error, ErrorKind};
use crate::trace::Trace;
use std::io::{self, Write};
use std::path::Path;

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `.json`: Chrome's Trace Event format, which Perfetto and many other tools read.
    #[cfg(feature = "json")]
    #[cfg_attr(docsrs, doc(cfg(feature = "json")))]
    Json,
    /// `.json.gz`: the same, compressed.
    #[cfg(feature = "json")]
    #[cfg_attr(docsrs, doc(cfg(feature = "json")))]
    JsonGz,
    /// `.pftrace`: Perfetto's own format. Small, exact, and files of several processes can be joined.
    Pftrace,
    /// `.html`: a viewer with the trace inside it.
    Html,
    /// `.folded`: stacks with their self time in nanoseconds, for flame graph tools.
    Folded,
    /// `.perfmark`: what [`Trace::open`] and the `perfmark` command read.
    Perfmark,
    /// `.otlp.json`: OpenTelemetry's spans, with a line of JSON for each request.
    #[cfg(feature = "otlp")]
    #[cfg_attr(docsrs, doc(cfg(feature = "otlp")))]
    OtlpJson,
}

/// The last that fits counts.
const EXTENSIONS: &[(&str, Format)] = &[
    #[cfg(feature = "json")]
    (".json", Format::Json),
    #[cfg(feature = "json")]
    (".json.gz", Format::JsonGz),
    (".pftrace", Format::Pftrace),
    (".html", Format::Html),
    (".folded", Format::Folded),
    (".perfmark", Format::Perfmark),
    #[cfg(feature = "otlp")]
    (".otlp.json", Format::OtlpJson),
];

impl Format {
    /// The format that a path's extension names, in any case.
    ///
    /// # Errors
    /// If it names none. The message lists the extensions.
    pub fn of_path(path: &Path) -> Result<Self, Error> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let lacks_otlp = name.ends_with(".otlp.json") && !cfg!(feature = "otlp");
        let found = EXTENSIONS.iter().rfind(|(extension, _)| name.ends_with(extension) && !lacks_otlp);
        found.map(|&(_, format)| format).ok_or_else(|| {
            let known = EXTENSIONS.iter().map(|&(extension, _)| extension).collect::<Vec<_>>().join(", ");
            let is_json = name.ends_with(".json") || name.ends_with(".json.gz");
            let why = if lacks_otlp {
                "OTLP needs perfmark's `otlp` feature"
            } else if is_json {
                "JSON needs perfmark's `json` feature"
            } else {
                "its extension names no format"
            };
            Error::new(
                ErrorKind::UnknownFormat,
                format!("cannot save {}: {why}; use one of {known}", path.display()),
            )
        })
    }
}

impl Trace {
    /// Writes the trace in a format, piece by piece. `writer` needs no buffer.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn write(&self, format: Format, mut writer: impl Write) -> Result<(), Error> {
        write(self, format, &mut writer, &|_| ()).map_err(|cause| Error::io("write the trace", cause))
    }
}

fn write(trace: &Trace, format: Format, writer: &mut dyn Write, progress: Progress<'_>) -> io::Result<()> {
    match format {
        #[cfg(feature = "json")]
        Format::Json => json::write(trace, writer, progress),
        #[cfg(feature = "json")]
        Format::JsonGz => {
            let mut gzip = flate2::write::GzEncoder::new(&mut *writer, flate2::Compression::fast());
            json::write(trace, &mut gzip, progress).and_then(|()| gzip.finish().map(drop))
        }
        Format::Pftrace => pftrace::write(trace, writer, progress),
        Format::Html => html::write(trace, writer, progress),
        Format::Folded => folded::write(trace, writer, progress),
        Format::Perfmark => native::write(trace, writer, progress),
        #[cfg(feature = "otlp")]
        Format::OtlpJson => otlp::write(trace, writer),
    }?;
    match trace.failure() {
        Some((path, why)) => Err(io::Error::other(format!("cannot read {}: {why}", path.display()))),
        None => writer.flush(),
    }
}

/// Bytes that a writer gathers before it passes them on.
const BUFFER: usize = 512 << 10;

#[inline(always)]
fn drain_if_full(buffer: &mut Vec<u8>, writer: &mut dyn Write) -> io::Result<()> {
    if buffer.len() >= BUFFER {
        writer.write_all(buffer)?;
        buffer.clear();
    }
    Ok(())
}
