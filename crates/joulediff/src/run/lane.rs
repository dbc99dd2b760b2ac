//! One run within a window, followed through its keeper's events.
//!
//! ```text
//! Running ─exit─▶ Lingering ─last descendant ends─▶ Done
//!    ▲                │ └──────patience ends────────▶ Done, with processes left running
//!    └──too short─────┘
//! ```

use std::io;
use std::time::Duration;

use joulediff_meter::Timestamp;

use crate::place::{Event, Exit, Task};
use crate::store::Series;

/// A leftover process that uses under this share of a CPU is idle, and no longer part of the work.
const IDLE_SHARE: f64 = 0.02;

/// When a run ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The work is repeated until the window is this long.
    pub(super) fill: Duration,
    pub(super) timeout: Option<Duration>,
    pub(super) linger: Duration,
    pub(super) ignore_failure: bool,
}

/// Why a run does not count.
#[derive(Debug)]
pub(super) enum Trouble {
    Exited(Exit),
    NotStarted(io::Error),
    TimedOut(Duration),
    /// Stopped by the terminal, for using it from the background.
    WantsTerminal,
    /// The keeper is gone.
    Lost,
}

impl Trouble {
    /// What an event other than those of an orderly run means.
    pub(super) fn of(event: io::Result<Event>) -> Option<Self> {
        match event {
            Ok(Event::Failed(errno)) => Some(Self::NotStarted(io::Error::from_raw_os_error(errno))),
            Ok(Event::Paused(libc::SIGTTIN | libc::SIGTTOU)) => Some(Self::WantsTerminal),
            Ok(_) => None,
            Err(_) => Some(Self::Lost),
        }
    }

    /// A verb phrase, to follow the command's name.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Exited(exit) => exit.to_string(),
            Self::NotStarted(cause) => format!("could not be started: {cause}"),
            Self::TimedOut(limit) => format!("timed out after {}", humantime::format_duration(*limit)),
            Self::WantsTerminal => "tried to use the terminal".to_owned(),
            Self::Lost => "was lost, because the process that watched over it was killed".to_owned(),
        }
    }

    pub(super) fn advice(&self) -> &'static str {
        match self {
            Self::Exited(exit) if matches!(exit.code(), Some(126 | 127)) => {
                "check that the program is installed, executable and on the PATH"
            }
            Self::Exited(_) => "try the command by itself",
            Self::NotStarted(_) => {
                "check that the program, and its input file if it has one, exist and may be used"
            }
            Self::TimedOut(_) => "raise --timeout, or give it less to do",
            Self::WantsTerminal => {
                "commands run in the background and cannot prompt; for sudo, run `sudo -v` first"
            }
            Self::Lost => {
                "look for a `kill` in the command, or for the out-of-memory killer in the kernel's log"
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running { since: Timestamp },
    Lingering { since: Timestamp },
    Done,
}

pub(super) struct Lane {
    pub(super) task: Task,
    limits: Limits,
    state: State,
    cpu_before: Duration,
    /// Cumulative CPU nanoseconds, on the monotonic clock.
    cpu: Series,
    pub(super) seen: Observation,
}

/// What became of a lane.
#[derive(Debug)]
pub(super) struct Observation {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    pub(super) repeats: u32,
    pub(super) trouble: Option<Trouble>,
    pub(super) paused: bool,
    pub(super) left_running: bool,
    pub(super) failure_ignored: bool,
}

impl Lane {
    pub(super) fn new(task: Task, limits: Limits) -> Self {
        let now = Timestamp::now();
        let seen = Observation {
            start: now,
            end: now,
            repeats: 0,
            trouble: None,
            paused: false,
            left_running: false,
            failure_ignored: false,
        };
        Self { task, limits, state: State::Done, cpu_before: Duration::ZERO, cpu: Series::default(), seen }
    }

    pub(super) fn start(&mut self) {
        self.cpu_before = self.task.clock().and_then(|clock| clock.read().ok()).unwrap_or_default();
        self.seen.start = Timestamp::now();
        self.go();
    }

    fn go(&mut self) {
        self.state = State::Running { since: Timestamp::now() };
        if self.task.start().is_err() {
            self.fail(Trouble::Lost);
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.state == State::Done
    }

    /// When [`Self::expire`] is due.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        match self.state {
            State::Running { since } => self.limits.timeout.map(|timeout| since.plus(timeout)),
            State::Lingering { since } => Some(since.plus(self.limits.linger.max(Duration::from_millis(20)))),
            State::Done => None,
        }
    }

    /// Notes the CPU time so far as that of `at`. A coarse clock is topped up with the keeper's exact count.
    pub(super) fn read_cpu(&mut self, at: Timestamp, at_least: Duration) {
        let used = self
            .task
            .clock()
            .and_then(|clock| clock.read().ok())
            .unwrap_or_default()
            .saturating_sub(self.cpu_before);
        let so_far = self.cpu.points().last().map_or(0, |point| point.1);
        self.cpu.push(at.0 as i64, so_far.max(used.max(at_least).as_nanos() as i64));
    }

    /// Takes the event that is waiting.
    pub(super) fn advance(&mut self) {
        match self.task.next_event() {
            Ok(Event::Started(at)) => {
                if self.seen.repeats == 0 {
                    self.seen.start = at;
                }
                self.seen.repeats += 1;
            }
            Ok(Event::Exited(at, exit)) => {
                self.read_cpu(at, Duration::ZERO);
                self.state = State::Lingering { since: at };
                match exit.code() {
                    Some(0) => {}
                    Some(_) if self.limits.ignore_failure => self.seen.failure_ignored = true,
                    _ => self.fail(Trouble::Exited(exit)),
                }
            }
            Ok(Event::Drained(at, cpu)) => {
                self.read_cpu(at, cpu);
                if at.since(self.seen.start) < self.limits.fill { self.go() } else { self.finish(at) }
            }
            other => match Trouble::of(other) {
                Some(trouble) => self.fail(trouble),
                None => self.seen.paused = true,
            },
        }
    }

    pub(super) fn expire(&mut self) {
        match (self.state, self.limits.timeout) {
            (State::Running { .. }, Some(limit)) => self.fail(Trouble::TimedOut(limit)),
            (State::Lingering { since }, _) => {
                self.read_cpu(Timestamp::now(), Duration::ZERO);
                self.seen.left_running = true;
                // Waiting for a daemon that does nothing is our time, not the command's.
                let is_busy = |step: &&[(i64, i64)]| {
                    (step[1].1 - step[0].1) as f64 > IDLE_SHARE * (step[1].0 - step[0].0) as f64
                };
                let last_busy =
                    self.cpu.points().windows(2).rfind(is_busy).map(|step| Timestamp(step[1].0 as u64));
                self.finish(last_busy.unwrap_or(since).max(since));
                self.task.abort();
            }
            _ => {}
        }
    }

    fn fail(&mut self, trouble: Trouble) {
        let now = Timestamp::now();
        self.read_cpu(now, Duration::ZERO);
        self.seen.trouble = Some(trouble);
        self.finish(now);
        self.task.abort();
    }

    fn finish(&mut self, at: Timestamp) {
        (self.state, self.seen.end) = (State::Done, at);
    }

    /// CPU nanoseconds over the run, with time counted from its start.
    pub(super) fn cpu_series(&self) -> Series {
        let (start, end) = (self.seen.start.0 as i64, self.seen.end.0 as i64);
        let within = self.cpu.points().iter().filter(|&&(at, _)| start < at && at <= end);
        [(0, 0)].into_iter().chain(within.map(|&(at, used)| (at - start, used))).collect()
    }
}
