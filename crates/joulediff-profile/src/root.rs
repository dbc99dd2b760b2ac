//! Opening files as another process sees them, which in a container is not as we do.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat, openat2};
use rustix::io::Errno;

/// A process's root directory. It stays usable after the process has gone.
pub(crate) struct Root(OwnedFd);

impl Root {
    pub(crate) fn of_process(pid: u32) -> Option<Self> {
        Self::at(Path::new(&format!("/proc/{pid}/root")))
    }

    pub(crate) fn at(directory: &Path) -> Option<Self> {
        open(directory, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok().map(Self)
    }

    /// Opens a regular file. Symbolic links resolve within this root, and a pipe cannot make it wait.
    pub(crate) fn open(&self, path: &Path) -> Option<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let opened = match openat2(&self.0, path, flags, Mode::empty(), ResolveFlags::IN_ROOT) {
            // Before Linux 5.6, or under a seccomp filter of that age.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN) => {
                openat(&self.0, path.strip_prefix("/").ok()?, flags | OFlags::NOFOLLOW, Mode::empty())
            }
            other => other,
        };
        Some(File::from(opened.ok()?)).filter(|file| file.metadata().is_ok_and(|metadata| metadata.is_file()))
    }
}
