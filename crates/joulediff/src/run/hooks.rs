//! Commands outside the measured window.

use std::os::fd::AsFd;

use super::lane::Trouble;
use super::{Rig, RunError};
use crate::experiment::Program;
use crate::place::{Event, Place, Staging, Task};

impl Rig<'_> {
    /// Runs `program`, if there is one, to its end. What it left in the background lives until the task is dropped.
    pub(super) fn hook(
        &self,
        role: &str,
        program: Option<&Program>,
        variables: &[(String, String)],
    ) -> Result<Option<Task>, RunError> {
        let Some(program) = program else { return Ok(None) };
        let mut task =
            self.host.stage(program, &Staging { variables: variables.to_vec(), ..Staging::default() })?;
        let mut trouble = task.start().err().map(|_| Trouble::Lost);
        while trouble.is_none() {
            self.interrupt.wait(&[task.as_fd()], None)?;
            trouble = match task.next_event() {
                Ok(Event::Exited(_, exit)) if exit.code() == Some(0) => break,
                Ok(Event::Exited(_, exit)) => Some(Trouble::Exited(exit)),
                other => Trouble::of(other),
            };
        }
        let Some(trouble) = trouble else { return Ok(Some(task)) };
        Err(RunError::Failed {
            what: self.secrets.hide(&format!(
                "the {role} command `{}` {}",
                program.command,
                trouble.describe()
            )),
            output: self.secrets.hide(&task.output_tail()),
            help: trouble.advice().to_owned(),
        })
    }
}
