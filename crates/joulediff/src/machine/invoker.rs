//! The user who ran `sudo joulediff`. Root is needed for sensors and tuning, and not for their commands.

use std::ffi::CString;
use std::io;
use std::path::{Path, PathBuf};

use nix::unistd::{self, Gid, Uid, User};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Invoker {
    pub(crate) uid: u32,
    gid: u32,
    groups: Vec<u32>,
    /// `None` for a user who is in no database.
    pub(crate) account: Option<(String, PathBuf)>,
}

impl Invoker {
    /// `None` unless we are root on behalf of someone else.
    pub(crate) fn detect() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let uid = id("SUDO_UID").filter(|&uid| uid != 0 && Uid::effective().is_root())?;
        let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
        let gid = id("SUDO_GID").or(user.as_ref().map(|user| user.gid.as_raw()))?;
        let groups = user
            .as_ref()
            .and_then(|user| unistd::getgrouplist(&CString::new(&*user.name).ok()?, Gid::from_raw(gid)).ok());
        let groups = groups.map_or(vec![gid], |groups| groups.into_iter().map(Gid::as_raw).collect());
        Some(Self { uid, gid, groups, account: user.map(|user| (user.name, user.dir)) })
    }

    /// What a program is told of whose it is.
    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let Some((name, home)) = &self.account else { return Vec::new() };
        vec![("USER", name.clone()), ("LOGNAME", name.clone()), ("HOME", home.to_string_lossy().into_owned())]
    }

    /// Something that makes a process theirs for good. It allocates nothing, and so can run after a fork.
    pub(crate) fn becoming(&self) -> impl FnMut() -> io::Result<()> + Send + Sync + use<> {
        let (uid, gid, groups) = (
            Uid::from_raw(self.uid),
            Gid::from_raw(self.gid),
            self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>(),
        );
        move || {
            Ok(unistd::setgroups(&groups)
                .and_then(|()| unistd::setgid(gid))
                .and_then(|()| unistd::setuid(uid))?)
        }
    }

    pub(crate) fn give(&self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid))
    }

    /// Makes a file or folder that we have just made the invoker's, if there is one. A file system may not allow it.
    pub(crate) fn hand_over(path: &Path) {
        let _ = Self::detect().map(|invoker| invoker.give(path));
    }
}
