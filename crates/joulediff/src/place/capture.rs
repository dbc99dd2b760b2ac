//! Reading a task's output as it comes, in bounded memory.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use joulediff_meter::Timestamp;
use regex::Regex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use super::Staging;
use super::spool::Spool;

/// How much of the end of the output is kept.
const TAIL_BYTES: usize = 4096;
/// Large enough that a fast writer is seldom made to wait for us.
const PIPE_BYTES: usize = 1 << 20;

/// What a task printed, on standard output and standard error together.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(crate) tail: String,
    /// All of it, if that was asked for.
    pub(crate) spool: Option<Spool>,
}

pub(super) struct Capture {
    source: Arc<Source>,
    stop: PipeWriter,
    reading: JoinHandle<()>,
}

struct Source {
    fd: OwnedFd,
    kept: Mutex<Kept>,
}

struct Kept {
    buffer: Vec<u8>,
    tail: Vec<u8>,
    cut: bool,
    spool: Option<Spool>,
    /// Cleared once the output has matched it.
    awaited: Option<Regex>,
}

impl Capture {
    /// A capture, and the descriptor for the task to write to.
    pub(super) fn open(staging: &Staging) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = if staging.terminal { terminal()? } else { pipe()? };
        rustix::io::ioctl_fionbio(&reader, true)?;
        let kept = Kept {
            buffer: vec![0; PIPE_BYTES / 4],
            tail: Vec::new(),
            cut: false,
            spool: staging.spool_in.as_deref().map(Spool::create).transpose()?,
            awaited: staging.watch_for.clone(),
        };
        let source = Arc::new(Source { fd: reader, kept: Mutex::new(kept) });
        let (stopped, stop) = io::pipe()?;
        let shared = Arc::clone(&source);
        let reading =
            thread::Builder::new().name("output".to_owned()).spawn(move || shared.follow(&stopped))?;
        Ok((Self { source, stop, reading }, writer))
    }

    pub(super) fn tail(&self) -> String {
        self.source.catch_up().tail()
    }

    pub(super) fn has_matched(&self) -> bool {
        self.source.lock().awaited.is_none()
    }

    /// Does not wait for the end of the output, since a process beyond our reach may hold it open.
    pub(super) fn finish(self) -> Output {
        drop(self.stop);
        let _ = self.reading.join();
        let mut kept = self.source.catch_up();
        Output { tail: kept.tail(), spool: kept.spool.take() }
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    // Refused once a user has many large pipes; the usual size works too.
    let _ = rustix::pipe::fcntl_setpipe_size(&reader, PIPE_BYTES);
    Ok((reader.into(), writer.into()))
}

/// A pseudo-terminal that passes bytes on unchanged.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = openpt(flags)?;
    unlockpt(&reader)?;
    let writer = ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = tcgetattr(&writer)?;
    modes.make_raw();
    tcsetattr(&writer, OptionalActions::Now, &modes)?;
    tcsetwinsize(&writer, Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((reader, writer))
}

impl Source {
    fn follow(&self, stopped: &PipeReader) {
        loop {
            let mut waiting = [PollFd::new(&self.fd, PollFlags::IN), PollFd::new(stopped, PollFlags::IN)];
            if poll(&mut waiting, None).is_err_and(|error| error != Errno::INTR)
                || !waiting[1].revents().is_empty()
            {
                return;
            }
            if !matches!(self.lock().read(&self.fd), Ok(1..) | Err(Errno::AGAIN | Errno::INTR)) {
                return;
            }
        }
    }

    /// Reads what is waiting, but no more than a full pipe, in case the writer never stops.
    fn catch_up(&self) -> MutexGuard<'_, Kept> {
        let mut kept = self.lock();
        let mut total = 0;
        while let (Ok(length @ 1..), true) = (kept.read(&self.fd), total < PIPE_BYTES) {
            total += length;
        }
        kept
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    fn read(&mut self, fd: &OwnedFd) -> Result<usize, Errno> {
        let length = rustix::io::read(fd, &mut self.buffer)?;
        let chunk = &self.buffer[..length];
        if let Some(spool) = &mut self.spool {
            spool.add(Timestamp::now(), chunk);
        }
        self.awaited.take_if(|pattern| {
            let recent = String::from_utf8_lossy(&[&self.tail, chunk].concat()).into_owned();
            console::strip_ansi_codes(&recent).split(['\r', '\n']).any(|line| pattern.is_match(line))
        });
        self.cut |= self.tail.len() + length > TAIL_BYTES;
        self.tail.extend_from_slice(&chunk[length.saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        Ok(length)
    }

    /// A line that was cut is dropped, since half a secret would not be recognised.
    fn tail(&self) -> String {
        let text = String::from_utf8_lossy(&self.tail);
        let whole = text.trim_end().split_once('\n').or_else(|| text.split_once(' ')).filter(|_| self.cut);
        whole.map_or(&*text, |(_, rest)| rest).to_owned()
    }
}
