//! Finding the files that paths stand for, and reading them.

use super::read::read;
use crate::chunk::Recording;
use crate::error::{Error, ErrorKind};
use std::path::{Path, PathBuf};

/// A folder stands for the `.perfmark` files in it. Nobody chose those one by one, so a bad one is
/// skipped with a remark, unless all are bad.
pub fn open_all(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(Vec<Recording>, Vec<String>), Error> {
    let mut recordings = Vec::new();
    let mut skipped = Vec::new();
    for path in paths {
        let path = path.as_ref();
        if !path.is_dir() {
            recordings.extend(read(path)?);
            continue;
        }
        for file in files_in(path)? {
            match read(&file) {
                Ok(more) => recordings.extend(more),
                Err(error) => skipped.push(error),
            }
        }
    }
    if recordings.is_empty() && !skipped.is_empty() {
        return Err(skipped.swap_remove(0));
    }
    let mut remarks: Vec<String> =
        skipped.iter().map(|error| format!("a file is skipped: {error}")).collect();
    remarks.sort();
    remarks.dedup();
    Ok((recordings, remarks))
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|cause| Error::at("read", folder, cause))?;
    files.retain(|file| {
        // A link to nothing is kept, so that it gets named.
        (file.is_file() || !file.exists())
            && file.extension().is_some_and(|end| end.eq_ignore_ascii_case("perfmark"))
    });
    files.sort();
    if files.is_empty() {
        let message = format!("cannot read {}: the folder has no .perfmark file", folder.display());
        return Err(Error::new(ErrorKind::Io, message));
    }
    Ok(files)
}
