//! Whether a change is within a limit.

use crate::Interval;

/// What an interval says of a limit on a change. The order is that of severity, so the worst of several is their `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    /// No part of the interval is above the limit.
    Pass,
    /// The interval holds the limit, or there is none yet.
    Undecided,
    /// The whole interval is above the limit.
    Fail,
}

impl Gate {
    /// `limit` is a share: 0.05 for 5% more.
    ///
    /// ```
    /// use joulediff_stats::{Gate, Interval};
    ///
    /// let of = |low, high| Gate::of(Some(Interval { low, high }), 0.05);
    /// assert_eq!([of(0.01, 0.04), of(0.04, 0.09), of(0.06, 0.09)], [Gate::Pass, Gate::Undecided, Gate::Fail]);
    /// assert_eq!(Gate::of(None, 0.05), Gate::Undecided);
    /// ```
    pub fn of(interval: Option<Interval>, limit: f64) -> Self {
        match interval {
            Some(Interval { high, .. }) if high <= limit => Self::Pass,
            Some(Interval { low, .. }) if low > limit => Self::Fail,
            _ => Self::Undecided,
        }
    }
}
