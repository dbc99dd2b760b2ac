//! What the traced runs showed. Their times are those under the tracer, at their own size.

use serde::Serialize;

use crate::store::{Tool, TraceAbout};

#[derive(Debug, Serialize)]
pub(crate) struct Trace {
    /// `None` for a recording that is in no result.
    pub(crate) variant: Option<String>,
    /// That variant's position.
    #[serde(skip)]
    pub(crate) index: usize,
    pub(crate) tool: Tool,
    #[serde(flatten)]
    pub(crate) about: TraceAbout,
    pub(crate) time_s: f64,
    pub(crate) calls: i64,
    /// The rest are a service's start-up, its population and its shut-down.
    pub(crate) calls_in_window: i64,
    /// Of the whole recording, the most called first.
    pub(crate) functions: Vec<Called>,
    pub(crate) alignment: Option<Alignment>,
    pub(crate) phases: Vec<TracedPhase>,
}

impl Trace {
    /// The share of the calls that lie outside the window, if it is worth telling of.
    pub(crate) fn share_outside(&self) -> Option<f64> {
        Some(1.0 - self.calls_in_window as f64 / self.calls as f64).filter(|&share| share >= 0.05)
    }

    /// Those that are not set aside, the most time in the window first.
    pub(crate) fn suspects(&self) -> Vec<&Called> {
        let mut suspects: Vec<&Called> = self.functions.iter().filter(|it| it.set_aside.is_none()).collect();
        suspects.sort_by(|a, b| b.self_time_in_window_s.total_cmp(&a.self_time_in_window_s));
        suspects
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Called {
    pub(crate) name: String,
    pub(crate) calls: i64,
    pub(crate) time_s: f64,
    pub(crate) self_time_s: f64,
    pub(crate) calls_in_window: i64,
    pub(crate) self_time_in_window_s: f64,
    /// `blocking` or `system-call`.
    pub(crate) set_aside: Option<&'static str>,
    pub(crate) sizes: Option<Sizes>,
}

/// In bytes.
#[derive(Debug, Serialize)]
pub(crate) struct Sizes {
    pub(crate) median: i64,
    pub(crate) percentile_99: i64,
    pub(crate) share_below_8: f64,
    /// Each size, with its count.
    pub(crate) counts: Vec<(i64, i64)>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Alignment {
    /// `checkpoints` or `equal-parts`.
    pub(crate) by: &'static str,
    pub(crate) checkpoints: Vec<Checkpoint>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Checkpoint {
    pub(crate) measured_line: String,
    pub(crate) traced_line: String,
    /// The median of the runs.
    pub(crate) measured_s: f64,
    pub(crate) traced_s: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct TracedPhase {
    pub(crate) name: String,
    /// Its start and end: in the measured runs on average, and in the traced one.
    pub(crate) measured_s: [f64; 2],
    pub(crate) traced_s: [f64; 2],
    /// Whether an end of it has no checkpoint.
    pub(crate) approximate: bool,
    /// Those that are not set aside, the most time first.
    pub(crate) functions: Vec<CalledInPhase>,
}

impl TracedPhase {
    pub(crate) fn time_in(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        self.functions.iter().filter(|it| is_wanted(&it.name)).fold(0.0, |sum, it| sum + it.self_time_s)
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct CalledInPhase {
    pub(crate) name: String,
    pub(crate) calls: i64,
    pub(crate) self_time_s: f64,
}
