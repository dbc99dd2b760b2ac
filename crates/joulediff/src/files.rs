//! Writing a file so that it appears whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile};

use crate::machine::Invoker;

/// How the names of unfinished files start.
const DRAFT: &str = ".joulediff-";

/// Where writing to `path` lands: at the end of its links, and absolute.
pub(crate) fn target(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path))
}

/// The folder of a [`target`], made if need be.
fn folder_of(target: &Path) -> io::Result<&Path> {
    let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    create_folders(folder).map(|()| folder)
}

/// Makes a folder and those above it. Like all that we write for the user, they are the user's even under sudo.
pub(crate) fn create_folders(folder: &Path) -> io::Result<()> {
    let new: Vec<&Path> =
        folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
    fs::create_dir_all(folder).map(|()| new.into_iter().for_each(Invoker::hand_over))
}

/// A hidden file beside a [`target`], to be renamed to it. It is removed if it is dropped.
pub(crate) fn draft_of(target: &Path) -> io::Result<NamedTempFile> {
    let permissions = fs::metadata(target).map_or(Permissions::from_mode(0o666), |old| old.permissions());
    Builder::new()
        .prefix(DRAFT)
        .permissions(permissions)
        .tempfile_in(folder_of(target)?)
        .inspect(|draft| Invoker::hand_over(draft.path()))
}

/// Puts at `path` what `fill` writes, or leaves it as it was. A device or a pipe is written to directly.
pub(crate) fn replace<E: From<io::Error>>(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let write_to = |file: &fs::File| {
        let mut out = BufWriter::new(file);
        fill(&mut out).and_then(|()| Ok(out.flush()?))
    };
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return write_to(&fs::OpenOptions::new().write(true).open(path)?);
    }
    let target = target(path)?;
    let draft = draft_of(&target)?;
    write_to(draft.as_file())?;
    Ok(draft.persist(target).map(drop).map_err(io::Error::from)?)
}

/// Puts at `path`, where there is nothing or an empty folder, the folder that `fill` writes into.
pub(crate) fn create_folder<E: From<io::Error>>(
    path: &Path,
    fill: impl FnOnce(&Path) -> Result<(), E>,
) -> Result<(), E> {
    let target = target(path)?;
    let draft = Builder::new()
        .prefix(DRAFT)
        .permissions(Permissions::from_mode(0o777))
        .tempdir_in(folder_of(&target)?)?;
    Invoker::hand_over(draft.path());
    fill(draft.path())?;
    Ok(fs::rename(draft.path(), target)?)
}

/// Up to `length` bytes from the start of a regular file.
pub(crate) fn start_of(path: &Path, length: u64) -> Option<Vec<u8>> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let mut start = Vec::new();
    io::copy(&mut io::Read::take(fs::File::open(path).ok()?, length), &mut start).ok().map(|_| start)
}

/// Whether it is an SQLite file, as a result is.
pub(crate) fn is_database(path: &Path) -> bool {
    start_of(path, 16).is_some_and(|start| start == b"SQLite format 3\0")
}

/// Where `PATH` finds this program.
pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// A file without a name, for a command's output.
pub(crate) fn in_memory() -> io::Result<fs::File> {
    Ok(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// All of such a file, as text.
pub(crate) fn contents(file: &fs::File) -> io::Result<String> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    std::os::unix::fs::FileExt::read_exact_at(file, &mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
