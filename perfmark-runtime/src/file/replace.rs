//! Putting bytes in a file: whole or not at all, wherever the system allows that.

use super::Claim;
use super::draft::{self, Access, Draft};
use crate::os;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Contents<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

static BYTES_WRITTEN: AtomicUsize = AtomicUsize::new(0);

/// It changes while any save of this process makes progress.
#[cfg(unix)]
pub fn bytes_written() -> usize {
    BYTES_WRITTEN.load(Relaxed)
}

/// Writes beside the file and renames.
pub fn replace(path: &Path, access: Access, contents: Contents<'_>) -> io::Result<()> {
    put(path, access, None, contents).map(drop)
}

/// The same, but a file of the claim's own run is left alone. It gives the name that it took instead.
pub fn replace_or_yield(
    path: &Path,
    claim: Option<&Claim>,
    contents: Contents<'_>,
) -> io::Result<Option<PathBuf>> {
    put(path, Access::Usual, claim, contents)
}

fn put(
    path: &Path,
    access: Access,
    claim: Option<&Claim>,
    contents: Contents<'_>,
) -> io::Result<Option<PathBuf>> {
    // A link stays a link, and a pipe or device is written to, not replaced.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let older = fs::metadata(&path).ok();
    if older.as_ref().is_some_and(|older| !older.is_file()) {
        let pipe = File::options().write(true).open(&path)?;
        return contents(&mut Counted { file: &pipe, written: None }).map(|()| None);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    draft::sweep_once(folder);
    let mut draft = match Draft::beside(&path, access) {
        Err(cause) if older.is_some() && is_refusal(&cause) => {
            return overwrite(&path, claim, contents).map(|()| None);
        }
        draft => draft?,
    };
    if let Some(older) = &older {
        _ = draft.file.set_permissions(older.permissions());
    }
    contents(&mut Counted { file: &draft.file, written: Some(0) })?;

    let _turn = claim.map(|_| Claim::wait_for_turn(folder));
    claim.inspect(|claim| claim.sign(&draft.file));
    let sibling = claim.map_or(Ok(None), |claim| claim.sibling_if_taken(&path))?;
    match draft.rename(sibling.as_deref().unwrap_or(&path)) {
        Err(cause) if sibling.is_none() && older.is_some() && is_refusal(&cause) => {
            draft.file.rewind()?;
            overwrite(&path, claim, &|out| io::copy(&mut &draft.file, out).map(drop))
        }
        renamed => renamed,
    }?;
    Ok(sibling)
}

/// Whether the file itself may be writable all the same, as one that is mounted into a container is.
fn is_refusal(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy
    )
}

fn overwrite(path: &Path, claim: Option<&Claim>, contents: Contents<'_>) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    if claim.is_some() {
        // Without a draft, two writers would mix their bytes.
        _ = file.lock();
    }
    if claim.is_some_and(|claim| !matches!(claim.sibling_if_taken(path), Ok(None))) {
        return Err(io::Error::other(
            "it is for another process of this run, and its folder takes no more files",
        ));
    }
    file.set_len(0)?;
    contents(&mut Counted { file: &file, written: Some(0) })?;
    claim.inspect(|claim| claim.sign(&file));
    Ok(())
}

/// Fails at the process's limit on file size, where the system would kill the host instead.
pub(super) struct Counted<'a> {
    file: &'a File,
    /// `None` for a pipe or a device, which has no such limit.
    written: Option<u64>,
}

impl<'a> Counted<'a> {
    /// For a file that is so long already.
    pub fn at(file: &'a File, len: u64) -> Self {
        Self { file, written: Some(len) }
    }
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.written.map_or(Ok(()), |written| os::check_file_size(written + bytes.len() as u64))?;
        let count = self.file.write(bytes)?;
        self.written = self.written.map(|written| written + count as u64);
        BYTES_WRITTEN.fetch_add(count, Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
