//! The viewer: one page that makes no request.
//!
//! The trace is in it as base64, so no name or tag is ever read as markup or script.

use super::{page_data, pftrace};
use crate::chunk::Progress;
use crate::trace::Trace;
use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use std::io::{self, BufWriter, Write};

macro_rules! viewer {
    ($($file:literal),*) => { [$(($file, include_str!(concat!("../../viewer/", $file)))),*] };
}

/// Names and texts.
const FRAME: [(&str, &str); 2] = viewer!("page.html", "style.css");

/// Each comes after those that it imports.
const MODULES: [(&str, &str); 38] = viewer!(
    "format.js",
    "dom.js",
    "text.js",
    "reader.js",
    "data.js",
    "relations.js",
    "explanation.js",
    "state.js",
    "tracks.js",
    "theme.js",
    "folding.js",
    "navigation.js",
    "query.js",
    "search.js",
    "rows.js",
    "arrows.js",
    "counters.js",
    "names.js",
    "ruler.js",
    "draw.js",
    "overview.js",
    "hover.js",
    "timeline.js",
    "keys.js",
    "panels.js",
    "table.js",
    "figures.js",
    "summary.js",
    "waits.js",
    "flame.js",
    "calls.js",
    "call_tree.js",
    "waterfall.js",
    "details.js",
    "incidents.js",
    "notices.js",
    "handoff.js",
    "main.js"
);

#[cfg(feature = "sources")]
pub fn viewer_files() -> impl Iterator<Item = (&'static str, &'static str)> {
    FRAME.into_iter().chain(MODULES)
}

pub fn write(trace: &Trace, writer: &mut dyn Write, progress: Progress<'_>) -> io::Result<()> {
    let [(_, page), (_, style)] = FRAME;
    let (head, body) = page.split_once("<!-- style -->").unwrap_or_default();
    let mut out = BufWriter::new(writer);
    write!(out, "{head}<style>\n{style}</style>{body}")?;

    let (shown, data) = page_data::encode(trace, trace.overview(true, progress)?);
    blob(&mut out, "data", |out| out.write_all(&data))?;
    drop(data);
    // The modules become one script by losing their imports and `export` keywords.
    out.write_all(b"<script>\n\"use strict\";\n(() => {\n")?;
    let mut in_import = false;
    for line in MODULES.iter().flat_map(|(_, module)| module.lines()) {
        if in_import || line.starts_with("import ") {
            in_import = !line.ends_with(';');
        } else {
            writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
        }
    }
    out.write_all(b"})();\n</script>\n")?;
    // Last, so that the first picture does not wait for it.
    blob(&mut out, "pftrace", |out| pftrace::write(&shown, out, &|_| ()))?;
    // By this the page knows that it has all of that.
    out.write_all(b"<span id=\"end\"></span>\n")?;
    out.flush()
}

fn blob(
    out: &mut dyn Write,
    id: &str,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    write!(out, r#"<script type="text/plain" id="{id}">"#)?;
    let mut encoder = EncoderWriter::new(out, &STANDARD);
    fill(&mut encoder)?;
    encoder.finish()?.write_all(b"</script>\n")
}
