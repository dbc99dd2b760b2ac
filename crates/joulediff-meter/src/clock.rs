//! The one clock that readings, output and samples are stamped with.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds on `CLOCK_MONOTONIC`. Unlike `Instant`, it can be passed between processes and compared
/// with the kernel's own stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The present moment.
    pub fn now() -> Self {
        Self(nanoseconds(ClockId::Monotonic))
    }

    /// The time from `earlier` to this, or zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// The moment `time` later.
    pub fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)))
    }
}

/// How long the machine has been suspended since it booted. If this grows during a run, the run is void:
/// the monotonic clock stood still, and energy counters may have been reset.
pub fn time_suspended() -> Duration {
    let awake = nanoseconds(ClockId::Monotonic);
    Duration::from_nanos(nanoseconds(ClockId::Boottime).saturating_sub(awake))
}

fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
