//! Where work runs. A [`Place`] turns a program into a [`Task`] that is ready to start at a word, so that
//! nothing of the place's own set-up falls in the measured window.

mod capture;
pub(crate) mod host;
mod protocol;
mod task;

use std::io;

pub(crate) use self::capture::Output;
pub(crate) use self::protocol::{Event, Exit};
pub(crate) use self::task::Task;
use crate::experiment::Program;

pub(crate) trait Place {
    /// Makes `program` ready without starting it. Dropping the task ends all that it started; so does our
    /// own death.
    fn stage(&self, program: &Program, staging: &Staging) -> Result<Task, PlaceError>;
}

/// What a task needs beyond its program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Staging {
    /// Added to its environment.
    pub(crate) variables: Vec<(String, String)>,
    /// Whether its CPU time will be read.
    pub(crate) billed: bool,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum PlaceError {
    #[error("cannot {action}: {cause}")]
    #[diagnostic(help(
        "check the limits on processes and open files (`ulimit -a`), and that /proc is mounted"
    ))]
    System { action: &'static str, cause: io::Error },
    #[error("cannot make a scratch directory in {}: {cause}", parent.display())]
    #[diagnostic(help("set TMPDIR to a directory that is writable and has room"))]
    Scratch { parent: std::path::PathBuf, cause: io::Error },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Plan(#[from] crate::experiment::PlanError),
}

impl PlaceError {
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::System { action, cause: cause.into() }
    }
}
