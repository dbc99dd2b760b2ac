//! Running a meter's program so that neither a hang nor our own death leaves it behind.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Fault, Timestamp};

/// No reading takes more.
const MOST_OUTPUT: usize = 64 << 10;
const LONGEST_COMPLAINT: usize = 300;

/// Whether any of `fds` can be read by `deadline`, and which.
pub(super) fn readable<const N: usize>(fds: [Option<impl AsFd>; N], deadline: Timestamp) -> [bool; N] {
    let mut watched: Vec<PollFd> = fds.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let timeout = || Timespec::try_from(deadline.since(Timestamp::now())).ok();
    while poll(&mut watched, timeout().as_ref()) == Err(rustix::io::Errno::INTR) {}
    let mut answers = watched.iter().map(|fd| !fd.revents().is_empty());
    fds.each_ref().map(|fd| fd.is_some() && answers.next() == Some(true))
}

/// A program in a process group whose leader kills the group when our end of its pipe closes.
pub(super) struct Running {
    guard: Child,
    program: Child,
    /// What it has printed, and has not been taken.
    pub(super) output: Vec<u8>,
    complaint: Vec<u8>,
}

impl Running {
    pub(super) fn start(command: &mut Command) -> io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard
            .args(["-c", "read -r line; kill -KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut guard = guard.process_group(0).spawn()?;
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(guard.id() as i32);
        let program = command.spawn().inspect_err(|_| drop(guard.wait()))?;
        Ok(Self { guard, program, output: Vec::new(), complaint: Vec::new() })
    }

    /// Takes in what it prints next. Says whether anything happened before `deadline`.
    pub(super) fn listen(&mut self, deadline: Timestamp) -> Result<bool, Fault> {
        let Child { stdout, stderr, .. } = &mut self.program;
        let [has_output, has_complaint] =
            readable([stdout.as_ref().map(AsFd::as_fd), stderr.as_ref().map(AsFd::as_fd)], deadline);
        let mut buffer = [0; 4096];
        if has_complaint {
            match stderr.as_mut().and_then(|pipe| pipe.read(&mut buffer).ok()) {
                Some(length @ 1..) => {
                    self.complaint = buffer[length.saturating_sub(LONGEST_COMPLAINT)..length].to_vec()
                }
                _ => *stderr = None,
            }
        }
        if has_output {
            match stdout.as_mut().and_then(|pipe| pipe.read(&mut buffer).ok()) {
                Some(length @ 1..) => self.output.extend(&buffer[..length]),
                _ => *stdout = None,
            }
        }
        if self.output.len() > MOST_OUTPUT {
            return Err(Fault::Unreadable(format!(
                "its program printed over {} KiB for one reading",
                MOST_OUTPUT >> 10
            )));
        }
        Ok(has_output || has_complaint)
    }

    pub(super) fn has_closed(&self) -> bool {
        self.program.stdout.is_none()
    }

    /// All that it printed, if it ends well within `timeout`.
    pub(super) fn finish(&mut self, timeout: Duration) -> Result<String, Fault> {
        let deadline = Timestamp::now().plus(timeout);
        let status = loop {
            let is_silent = self.has_closed() && self.program.stderr.is_none();
            let soon = Timestamp::now().plus(Duration::from_millis(if is_silent { 1 } else { 50 }));
            let ended = self.program.try_wait().ok().flatten();
            let has_more =
                self.listen(if ended.is_some() { Timestamp::now() } else { soon.min(deadline) })?;
            match ended {
                Some(status) if !has_more => break status,
                _ if Timestamp::now() >= deadline => return Err(Fault::Silent(timeout)),
                _ => {}
            }
        };
        if !status.success() {
            let said =
                String::from_utf8_lossy(&self.complaint).split_whitespace().collect::<Vec<_>>().join(" ");
            return Err(Fault::Unreadable(format!(
                "its program ended with {status}{}{said}",
                if said.is_empty() { "" } else { ": " }
            )));
        }
        Ok(String::from_utf8_lossy(&self.output).into_owned())
    }
}

impl Drop for Running {
    /// Waiting closes the guard's pipe. The program may have left the group, or be another user's and out of reach.
    fn drop(&mut self) {
        let _ = self.guard.wait();
        let _ = self.program.kill().and_then(|()| self.program.wait());
    }
}
