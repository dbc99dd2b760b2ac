//! One run within a window, followed through its keepers' events.
//!
//! ```text
//! [Starting] ─▶ Running ─exit─▶ Lingering ─last descendant ends, or patience does─▶ [Stopping] ─▶ Done
//!                  ▲                │
//!                  └───too short────┘
//! ```
//!
//! The states in brackets are a service's, and fall in the window only if they were asked for.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use joulediff_meter::Timestamp;

use super::cast::Cast;
use super::service::PROBE_EVERY;
use super::trouble::Trouble;
use crate::place::Event;
use crate::store::Series;

/// A leftover process that uses under this share of a CPU is idle, and no longer part of the work.
const IDLE_SHARE: f64 = 0.02;
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(60);
/// When a load fails, a service that dies this soon after is taken to be the cause. And when a service ends in
/// good order, a load that ends this soon after is taken to have asked for it.
const COINCIDENCE: Duration = Duration::from_millis(300);

/// When a run begins and ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The work is repeated until the window is this long.
    pub(super) fill: Duration,
    pub(super) timeout: Option<Duration>,
    pub(super) linger: Duration,
    pub(super) ignore_failure: bool,
    pub(super) with_startup: bool,
    pub(super) with_shutdown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Starting { next_probe: Timestamp },
    Running { since: Timestamp },
    Lingering { since: Timestamp },
    Stopping { since: Timestamp },
    Done,
}

/// A program of a [`Cast`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Who {
    Driver,
    Service(usize),
}

const MEASURED: Who = Who::Service(0);

pub(super) struct Lane {
    pub(super) cast: Cast,
    limits: Limits,
    state: State,
    cpu_before: Duration,
    /// Cumulative CPU nanoseconds, on the monotonic clock.
    cpu: Series,
    /// A service that has ended in good order, and when.
    ended: Option<(Who, Timestamp)>,
    pub(super) seen: Observation,
}

/// What became of a lane.
#[derive(Debug)]
pub(super) struct Observation {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    pub(super) repeats: u32,
    pub(super) trouble: Option<(Who, Trouble)>,
    pub(super) paused: bool,
    pub(super) left_running: bool,
    pub(super) failure_ignored: bool,
}

impl Lane {
    pub(super) fn new(cast: Cast, limits: Limits) -> Self {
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
        Self {
            cast,
            limits,
            state: State::Done,
            cpu_before: Duration::ZERO,
            cpu: Series::default(),
            ended: None,
            seen,
        }
    }

    /// Opens the run, unless it has failed already.
    pub(super) fn start(&mut self) {
        if self.seen.trouble.is_some() {
            return;
        }
        self.cpu_before = self.cast.billed().clock().and_then(|clock| clock.read().ok()).unwrap_or_default();
        self.seen.start = Timestamp::now();
        if !self.limits.with_startup {
            return self.go();
        }
        match self.cast.services[0].start() {
            Ok(()) => {
                (self.seen.start, self.state) =
                    (self.cast.services[0].started, State::Starting { next_probe: Timestamp::now() })
            }
            Err(trouble) => self.fail(MEASURED, trouble),
        }
    }

    fn go(&mut self) {
        self.state = State::Running { since: Timestamp::now() };
        if self.cast.driver.start().is_err() {
            self.fail(Who::Driver, Trouble::Lost);
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.state == State::Done
    }

    /// The descriptors that [`Self::advance`] is due on. Services come first, since their death explains a load's.
    pub(super) fn lines(&self) -> impl Iterator<Item = (Who, BorrowedFd<'_>)> {
        let services = self
            .cast
            .services
            .iter()
            .enumerate()
            .map(|(index, service)| (Who::Service(index), service.task.as_fd()));
        let driver =
            (!matches!(self.state, State::Stopping { .. })).then(|| (Who::Driver, self.cast.driver.as_fd()));
        services.chain(driver)
    }

    /// When [`Self::expire`] is due.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        let own = match self.state {
            State::Starting { next_probe } => Some(next_probe),
            State::Running { since } => self.limits.timeout.map(|timeout| since.plus(timeout)),
            State::Lingering { since } => Some(since.plus(self.limits.linger.max(Duration::from_millis(20)))),
            State::Stopping { since } => Some(since.plus(LONGEST_SHUTDOWN)),
            State::Done => None,
        };
        own.into_iter().chain(self.ended.map(|(_, at)| at.plus(COINCIDENCE))).min()
    }

    /// Notes the CPU time so far as that of `at`. A coarse clock is topped up with the keeper's exact count.
    pub(super) fn read_cpu(&mut self, at: Timestamp, at_least: Duration) {
        let used = self
            .cast
            .billed()
            .clock()
            .and_then(|clock| clock.read().ok())
            .unwrap_or_default()
            .saturating_sub(self.cpu_before);
        let so_far = self.cpu.points().last().map_or(0, |point| point.1);
        self.cpu.push(at.0 as i64, so_far.max(used.max(at_least).as_nanos() as i64));
    }

    /// Takes the event that is waiting from `who`.
    pub(super) fn advance(&mut self, who: Who) {
        let Who::Service(index) = who else { return self.follow_driver() };
        let is_stopping = who == MEASURED && matches!(self.state, State::Stopping { .. });
        match self.cast.services[index].take_event() {
            Ok(()) => {}
            Err(Trouble::Exited(exit))
                if is_stopping && exit.signal().is_none_or(|signal| signal == libc::SIGTERM) => {}
            Err(Trouble::Ended) if is_stopping => self.finish_now(),
            Err(Trouble::Ended) if !matches!(self.state, State::Starting { .. }) => {
                self.ended = Some((who, Timestamp::now()))
            }
            Err(trouble) => self.fail(who, trouble),
        }
    }

    fn follow_driver(&mut self) {
        match self.cast.driver.next_event() {
            Ok(Event::Started(at)) => {
                if self.seen.repeats == 0 && !self.limits.with_startup {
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
                    _ => self.fail(Who::Driver, Trouble::Exited(exit)),
                }
            }
            Ok(Event::Drained(at, cpu)) => {
                self.read_cpu(at, if self.cast.has_load { Duration::ZERO } else { cpu });
                if at.since(self.seen.start) < self.limits.fill { self.go() } else { self.wind_up(at) }
            }
            other => match Trouble::of(other) {
                Some(trouble) => self.fail(Who::Driver, trouble),
                None => self.seen.paused = true,
            },
        }
    }

    pub(super) fn expire(&mut self) {
        match (self.state, self.ended) {
            (_, Some((who, _))) => self.fail(who, Trouble::Ended),
            (State::Starting { .. }, _) => match self.cast.services[0].is_ready() {
                Ok(true) => self.go(),
                Ok(false) => self.state = State::Starting { next_probe: Timestamp::now().plus(PROBE_EVERY) },
                Err(trouble) => self.fail(MEASURED, trouble),
            },
            (State::Running { .. }, _) => {
                self.fail(Who::Driver, Trouble::TimedOut(self.limits.timeout.unwrap_or_default()))
            }
            (State::Lingering { since }, _) => {
                self.read_cpu(Timestamp::now(), Duration::ZERO);
                self.seen.left_running = true;
                // Waiting for a daemon that does nothing is our time, not the command's.
                let is_busy = |step: &&[(i64, i64)]| {
                    (step[1].1 - step[0].1) as f64 > IDLE_SHARE * (step[1].0 - step[0].0) as f64
                };
                let last_busy =
                    self.cpu.points().windows(2).rfind(is_busy).map(|step| Timestamp(step[1].0 as u64));
                self.cast.driver.abort();
                self.wind_up(last_busy.unwrap_or(since).max(since));
            }
            (State::Stopping { .. }, _) => self.fail(MEASURED, Trouble::WouldNotStop(LONGEST_SHUTDOWN)),
            (State::Done, _) => {}
        }
    }

    /// The driver's part ended `at`.
    fn wind_up(&mut self, at: Timestamp) {
        if !self.limits.with_shutdown || self.ended.is_some() {
            (self.state, self.seen.end) = (State::Done, at);
        } else if self.cast.billed().terminate().is_ok() {
            self.state = State::Stopping { since: at };
        } else {
            self.fail(MEASURED, Trouble::Lost);
        }
    }

    fn finish_now(&mut self) {
        let now = Timestamp::now();
        self.read_cpu(now, Duration::ZERO);
        (self.state, self.seen.end) = (State::Done, now);
    }

    pub(super) fn fail(&mut self, who: Who, trouble: Trouble) {
        self.finish_now();
        self.seen.trouble = Some((who, trouble));
        self.cast.driver.abort();
    }

    /// Once the window has closed: a service that died is the cause of whatever else went wrong, and a run in
    /// which a Compose service failed does not count.
    pub(super) fn review(&mut self) {
        self.seen.paused |= self.cast.services.iter().any(|service| service.was_paused);
        match self.seen.trouble {
            Some((Who::Driver, _)) => {
                let ended = self.ended.map(|(who, _)| (who, Trouble::Ended));
                self.seen.trouble =
                    ended.or_else(|| self.dead_service(COINCIDENCE)).or(self.seen.trouble.take());
            }
            // A load may see a dying service's socket close, and end well, before that death is reported.
            None => {
                self.seen.trouble = self
                    .dead_service(COINCIDENCE / 3)
                    .filter(|(_, trouble)| !matches!(trouble, Trouble::Ended))
            }
            Some(_) => {}
        }
        if let (Some(project), None) = (&self.cast.project, &self.seen.trouble) {
            self.seen.trouble =
                project.health().err().map(|error| (Who::Driver, Trouble::Surroundings(error)));
        }
    }

    /// The first service that is reported dead within `patience` of the window's end.
    fn dead_service(&mut self, patience: Duration) -> Option<(Who, Trouble)> {
        let deadline = self.seen.end.plus(patience);
        self.cast.services.iter_mut().enumerate().find_map(|(index, service)| {
            let has_event = service.task.has_event(deadline.since(Timestamp::now()));
            Some((Who::Service(index), has_event.then(|| service.take_event())?.err()?))
        })
    }

    /// CPU nanoseconds over the run, with time counted from its start.
    pub(super) fn cpu_series(&self) -> Series {
        let (start, end) = (self.seen.start.0 as i64, self.seen.end.0 as i64);
        let within = self.cpu.points().iter().filter(|&&(at, _)| start < at && at <= end);
        [(0, 0)].into_iter().chain(within.map(|&(at, used)| (at - start, used))).collect()
    }
}
