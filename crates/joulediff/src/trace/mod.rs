//! Exact calls, by uftrace and strace: starting them, summing up what they record, and a benchmark from that.
//!
//! Recordings are read once, as streams, so memory depends on the number of functions and not on that of calls.

pub(crate) mod functions;
mod kit;
pub(crate) mod reproducer;
mod strace;
mod tally;
mod uftrace;
mod watch;

pub(crate) use self::kit::{Kit, check_installed};
pub(crate) use self::strace::read as read_strace;
pub(crate) use self::tally::Tally;
pub(crate) use self::uftrace::{Recording, is_recording};
pub(crate) use self::watch::Watch;
use crate::interrupt::Interrupted;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum TraceError {
    #[error("cannot read {}: {cause}", path.display())]
    #[diagnostic(help("name the whole folder that `uftrace record` wrote, and check its permissions"))]
    Unreadable { path: std::path::PathBuf, cause: std::io::Error },
    #[error("{} {problem}", path.display())]
    #[diagnostic(help("name a folder that `uftrace record` wrote and finished, on x86-64 or arm64"))]
    Unfit { path: std::path::PathBuf, problem: &'static str },
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

/// Asked now and then while a recording is read.
pub(crate) type GoOn<'a> = &'a dyn Fn() -> Result<(), Interrupted>;
