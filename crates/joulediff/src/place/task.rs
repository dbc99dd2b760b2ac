//! One program under a keeper, wherever it runs.

use std::any::Any;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use joulediff_meter::cpu::CpuClock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::capture::Capture;
use super::protocol::{GO, TERMINATE};
use super::{Event, Output};

pub(crate) struct Task {
    // Fields drop in order: closing the line tells the keeper to finish, and `teardown` then waits for it.
    pub(super) line: UnixStream,
    /// Present if the task was staged to be billed.
    pub(super) clock: Option<Box<dyn CpuClock>>,
    /// The keeper's pid on the host. All of the task's processes are below it.
    pub(super) keeper: u32,
    pub(super) teardown: Box<dyn Any>,
    pub(super) capture: Capture,
}

impl Task {
    /// Starts the program; again, if it has drained.
    pub(crate) fn start(&mut self) -> io::Result<()> {
        self.line.write_all(&[GO])
    }

    /// Sends the program SIGTERM. Its end is reported as usual.
    pub(crate) fn terminate(&mut self) -> io::Result<()> {
        self.line.write_all(&[TERMINATE])
    }

    /// Whether [`Self::next_event`] would return within `time`.
    pub(crate) fn has_event(&self, time: Duration) -> bool {
        poll(&mut [PollFd::new(&self.line, PollFlags::IN)], Timespec::try_from(time).ok().as_ref()) == Ok(1)
    }

    /// Whether its output has matched [`super::Staging::watch_for`].
    pub(crate) fn has_matched(&self) -> bool {
        self.capture.has_matched()
    }

    /// Waits for the keeper's next word. The task's descriptor is readable when there is one.
    pub(crate) fn next_event(&mut self) -> io::Result<Event> {
        Event::read(&self.line)
    }

    pub(crate) fn clock(&mut self) -> Option<&mut Box<dyn CpuClock>> {
        self.clock.as_mut()
    }

    pub(crate) fn keeper(&self) -> u32 {
        self.keeper
    }

    /// Tells the keeper to end what is running, without waiting for that.
    pub(crate) fn abort(&self) {
        let _ = self.line.shutdown(std::net::Shutdown::Both);
    }

    /// The output so far.
    pub(crate) fn output_tail(&self) -> String {
        self.capture.tail()
    }

    /// Ends whatever still runs, and gives all that was printed.
    pub(crate) fn finish(self) -> Output {
        drop((self.line, self.clock, self.teardown));
        self.capture.finish()
    }
}

impl AsFd for Task {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.line.as_fd()
    }
}
