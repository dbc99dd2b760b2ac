//! How the rounds are run, and how far to go.

use std::time::Duration;

use serde::Serialize;

use super::{RoundList, Tuning, values};

/// How each round is run.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Protocol {
    /// Exactly this many; otherwise the experiment stops when the answer is known.
    pub(crate) rounds: Option<u32>,
    pub(crate) together: bool,
    pub(crate) warmup: u32,
    #[serde(serialize_with = "values::seconds")]
    pub(crate) cpu_warmup: Duration,
    #[serde(serialize_with = "values::seconds")]
    pub(crate) pause: Duration,
    /// See [`Plan::interval`].
    #[serde(skip)]
    pub(crate) interval: Option<Duration>,
    /// How long to wait for processes that outlive their command.
    #[serde(serialize_with = "values::seconds")]
    pub(crate) linger: Duration,
    /// Whether a run too short for its meter may be repeated within one window.
    pub(crate) repeat: bool,
    pub(crate) ignore_failure: bool,
    pub(crate) measure_startup: bool,
    pub(crate) measure_shutdown: bool,
    /// Changes smaller than this share do not matter.
    pub(crate) margin: f64,
    /// Whether the verdict is on the energy above idle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) above_idle: bool,
    /// The main channel's idle watts, in place of measuring them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idle_power: Option<f64>,
    #[serde(skip_serializing_if = "Tuning::is_none")]
    pub(crate) tuning: Tuning,
}

impl Default for Protocol {
    fn default() -> Self {
        Self {
            rounds: None,
            together: false,
            warmup: 0,
            cpu_warmup: Duration::ZERO,
            pause: Duration::ZERO,
            interval: None,
            linger: Duration::from_secs(5),
            repeat: true,
            ignore_failure: false,
            measure_startup: false,
            measure_shutdown: false,
            margin: 0.01,
            above_idle: false,
            idle_power: None,
            tuning: Tuning::default(),
        }
    }
}

/// How far to go.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effort {
    pub(crate) min_rounds: Option<u32>,
    pub(crate) max_rounds: Option<u32>,
    pub(crate) budget: Option<Duration>,
    /// The wanted half-width of the interval, as a share.
    pub(crate) precision: Option<f64>,
    pub(crate) goal: Goal,
    /// Set if only these of the rounds are made here.
    pub(crate) part: Option<RoundList>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) keep_going: bool,
    pub(crate) explain: Option<Explain>,
    pub(crate) prove: Option<Prove>,
    pub(crate) trace: Option<Tracing>,
    /// How long another machine may be silent before it counts as cut off.
    pub(crate) link_timeout: Option<Duration>,
    /// How long to measure idle power for, before and after; otherwise what the meter needs.
    pub(crate) idle: Option<Duration>,
    /// The user's guess at one run's length, for planning.
    pub(crate) run_time: Option<Duration>,
}

/// What an open number of rounds has to settle.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Goal {
    #[default]
    Verdict,
    /// Whether any variant is above this limit. If one is, the difference is explained unasked.
    Gate(f64),
    /// Whether the second variant is above the margin, with this chance of error.
    Regression(f64),
    /// Which of the first two variants the third goes with, with this chance of error.
    End(f64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Explain {
    /// Exactly this many; otherwise a few, and more while the leading function may be noise.
    pub(crate) rounds: Option<u32>,
    pub(crate) rate: u32,
}

impl Default for Explain {
    fn default() -> Self {
        Self { rounds: None, rate: joulediff_profile::Options::default().rate }
    }
}

impl Explain {
    /// The fewest and the most rounds to sample.
    pub(crate) fn round_limits(self) -> (u32, u32) {
        self.rounds.map_or((5, 15), |rounds| (rounds, rounds))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Prove {
    pub(crate) rounds: u32,
    /// The user's replacement, in place of ours.
    pub(crate) library: Option<String>,
}

impl Default for Prove {
    fn default() -> Self {
        Self { rounds: 6, library: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tracing {
    /// In bytes, for each recording.
    pub(crate) limit: u64,
    /// A folder to keep the recordings in.
    pub(crate) keep: Option<String>,
}

impl Default for Tracing {
    fn default() -> Self {
        Self { limit: 1 << 30, keep: None }
    }
}
