//! `perfmark export`.

use crate::input::Input;
use crate::progress::with_progress;
use crate::report;
use perfmark::Format;
use perfmark_runtime::command::{Opened, Sender, count_text, triggers_in};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    input: Input,
    /// The file to write: .json, .json.gz, .pftrace, .html, .folded, .perfmark or .otlp.json
    #[arg(short, long, value_name = "OUT", required_unless_present = "otlp")]
    output: Option<PathBuf>,
    /// Send the triggers' requests to a collector, or all tasks if there is no trigger. Without a URL, the OTEL_
    /// variables say where; with -o, it writes that .otlp.json file and sends nothing
    #[arg(long, value_name = "URL", require_equals = true)]
    otlp: Option<Option<String>>,
}

/// What follows `--otlp` may be a URL or an input, which clap cannot tell apart.
pub fn with_url_joined(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut joined: Vec<OsString> = Vec::new();
    for argument in arguments {
        match joined.last_mut().filter(|last| *last == "--otlp" && argument.to_string_lossy().contains("://"))
        {
            Some(flag) => flag.extend(["=".into(), argument]),
            None => joined.push(argument),
        }
    }
    joined
}

pub fn run(Export { input, output, otlp }: &Export) -> io::Result<()> {
    let Some(output) = output else {
        return with_progress("sending", || send(input, otlp.clone().flatten()));
    };
    let format = Format::of_path(output)?;
    match otlp {
        Some(Some(_)) => Err(io::Error::other("give either a URL to send to or a file to write, not both")),
        Some(None) if format != Format::OtlpJson => Err(io::Error::other(format!(
            "cannot save {}: the name of an OTLP file ends in .otlp.json",
            output.display()
        ))),
        _ => save(input, output),
    }
}

fn save(input: &Input, output: &Path) -> io::Result<()> {
    let save = |opened: &Opened| opened.trace().save(output).map(|()| opened.notices()).map_err(Into::into);
    with_progress("converting", || input.with_trace(save))?.iter().for_each(|notice| report(notice));
    Ok(())
}

fn send(input: &Input, url: Option<String>) -> io::Result<()> {
    #[allow(deprecated, reason = "the other provider is a large C library")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    let (mut sender, mut result) = (Sender::new(url.as_deref())?, Ok(()));
    input.with_tasks(
        "export --otlp",
        |file| triggers_in(file).into_iter().max(),
        |opened| {
            opened.remarks().iter().for_each(|remark| report(remark));
            result = sender.send(opened.trace());
            result.is_ok()
        },
    )?;
    result?;
    let sent = format!("{} spans sent to {}", count_text(sender.sent), sender.url());
    match sender.problem {
        Some(why) if sender.dropped > 0 => {
            return Err(io::Error::other(format!(
                "{sent}, and {} rejected: {why}",
                count_text(sender.dropped)
            )));
        }
        warning => warning.into_iter().chain([sent]).for_each(|line| report(&line)),
    }
    Ok(())
}
