//! Output kept whole, with the time that each chunk arrived, in a file without a name. It is only copied there
//! while the work runs; making sense of it waits until afterwards.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use joulediff_meter::Timestamp;

use super::lines::{Line, Splitter};

pub(crate) const LARGEST_SPOOL: u64 = 1 << 30;

#[derive(Debug)]
pub(crate) struct Spool {
    file: BufWriter<File>,
    /// `None` once the limit is passed or the disk is full.
    room: Option<u64>,
}

impl Spool {
    pub(super) fn create(directory: &Path) -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::with_capacity(1 << 18, tempfile::tempfile_in(directory)?),
            room: Some(LARGEST_SPOOL),
        })
    }

    pub(super) fn add(&mut self, at: Timestamp, chunk: &[u8]) {
        let parts = [&at.0.to_ne_bytes()[..], &(chunk.len() as u64).to_ne_bytes(), chunk];
        let room = self.room.and_then(|room| room.checked_sub(chunk.len() as u64 + 16));
        self.room = room.filter(|_| parts.iter().all(|part| self.file.write_all(part).is_ok()));
    }

    /// Passes on each line, and says whether that was all of the output.
    pub(crate) fn lines(mut self, mut emit: impl FnMut(Line)) -> bool {
        let is_whole = self.file.flush().is_ok() && self.room.is_some();
        let mut reader = BufReader::new(self.file.into_parts().0);
        let (mut splitter, mut header, mut chunk) = (Splitter::default(), [[0; 8]; 2], Vec::new());
        let is_readable = reader.rewind().is_ok();
        while reader.read_exact(header.as_flattened_mut()).is_ok() {
            let [at, length] = header.map(u64::from_ne_bytes);
            chunk.clear();
            let _ = reader.by_ref().take(length).read_to_end(&mut chunk);
            splitter.feed(Timestamp(at), &chunk, &mut emit);
        }
        splitter.finish(&mut emit);
        is_whole && is_readable
    }
}
