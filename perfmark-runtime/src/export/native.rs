//! The `.perfmark` format: the trace's chunks, or for a narrowed trace, the parts of them that it shows.

use super::excerpt;
use crate::chunk::{Progress, Recording};
use crate::file::FileWriter;
use crate::trace::Trace;
use std::borrow::Cow;
use std::io::{self, Write};

pub fn write(trace: &Trace, writer: &mut dyn Write, progress: Progress<'_>) -> io::Result<()> {
    let trace = trace.outline();
    let mut recordings: Cow<'_, [Recording]> = match trace.scope.is_whole {
        true => Cow::Borrowed(&trace.model.recordings),
        false => Cow::Owned(excerpt::recordings(trace)),
    };
    if trace.scope.is_whole && trace.scope.incident.is_some() {
        let incidents = trace.incidents().map(|row| trace.model.incident(row).clone());
        recordings.to_mut()[0].incidents = incidents.collect();
    }
    if !trace.model.remarks.is_empty()
        && let Some(first) = recordings.to_mut().first_mut()
    {
        trace.model.remarks.iter().for_each(|remark| first.say_incomplete(remark.clone()));
    }
    let mut file = FileWriter::new(writer)?;
    file.progress = progress;
    recordings.iter().try_for_each(|recording| file.recording(recording))?;
    file.finish()
}
