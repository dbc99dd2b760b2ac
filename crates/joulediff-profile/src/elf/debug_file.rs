//! Finding a binary's separate debug file, in the places where GDB looks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::image::build_id;
use super::{Image, with_elf};
use crate::root::Root;

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// The debug file of `image`, which lies at `path`, in the first of `roots` that has one. A file left over
/// from another build is passed over, because its names would be wrong.
pub(crate) fn find_debug_file(image: &Image, path: &Path, roots: &[&Root]) -> Option<File> {
    let link = with_elf(&image.file, |elf| {
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        Some((PathBuf::from(OsStr::from_bytes(name)), checksum))
    });
    let mut candidates = Vec::new();
    if let Some((first, rest)) = image.build_id.as_ref().and_then(|id| id.split_at_checked(2)) {
        candidates.push(PathBuf::from(format!("{DEBUG_DIRECTORY}/.build-id/{first}/{rest}.debug")));
    }
    if let (Some((name, _)), Some(directory)) = (&link, path.parent()) {
        let mirrored = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").unwrap_or(directory));
        candidates.extend([directory.join(name), directory.join(".debug").join(name), mirrored.join(name)]);
    }
    candidates.retain(|candidate| candidate != path);
    let belongs = |file: &File| match (&image.build_id, &link) {
        (Some(id), _) => with_elf(file, build_id).as_ref() == Some(id),
        (None, Some((_, checksum))) => crc32(file) == Some(*checksum),
        (None, None) => false,
    };
    roots.iter().flat_map(|root| candidates.iter().filter_map(|candidate| root.open(candidate))).find(belongs)
}

fn crc32(mut file: &File) -> Option<u32> {
    file.rewind().ok()?;
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let bytes = reader.fill_buf().ok()?;
        if bytes.is_empty() {
            return Some(hasher.finalize());
        }
        hasher.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
}
