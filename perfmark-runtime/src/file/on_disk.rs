//! Chunks that stay in their file until they are needed.

use super::fields::Decoder;
use super::framing::{Header, Heading, SECTION_HEADER};
use super::sections::decode_chunk_head;
use crate::chunk::Source;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

pub struct OnDisk {
    path: PathBuf,
    /// With it, the file can be read even if a stream deletes it meanwhile.
    open: Option<Mutex<File>>,
    failure: OnceLock<String>,
}

impl OnDisk {
    pub fn new(path: &Path, stays_open: bool) -> Self {
        let open = stays_open.then(|| File::open(path).ok()).flatten().map(Mutex::new);
        Self { path: path.to_owned(), open, failure: OnceLock::new() }
    }

    /// `offset` is that of the chunk's section.
    fn packed_bytes(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let open = self.open.as_ref().and_then(|file| file.lock().ok());
        let reopened = open.is_none().then(|| File::open(&self.path)).transpose()?;
        let mut file: &File = open.as_deref().or(reopened.as_ref()).ok_or(io::ErrorKind::NotFound)?;
        let damage =
            || io::Error::other(format!("it is damaged at byte {offset}: a section fails its checksum"));
        let mut header: Header = [0; SECTION_HEADER];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut header)?;
        let heading = Heading::parse(&header).ok_or_else(damage)?;
        let mut payload = Vec::with_capacity(len + 256);
        file.take(heading.len).read_to_end(&mut payload)?;
        let mut rest = Decoder(&payload);
        decode_chunk_head(&mut rest)
            .filter(|_| crc32fast::hash(&payload) == heading.checksum)
            .ok_or_else(damage)?;
        payload.drain(..payload.len() - rest.0.len());
        payload.truncate(len);
        Ok(payload)
    }
}

impl Source for OnDisk {
    fn read(&self, offset: u64, len: usize) -> Vec<u8> {
        let bytes = self.packed_bytes(offset, len);
        bytes.inspect_err(|cause| _ = self.failure.set(cause.to_string())).unwrap_or_default()
    }

    fn failure(&self) -> Option<(&Path, &str)> {
        Some((&self.path, self.failure.get()?))
    }
}
