//! The gate: whether any variant uses more than a limit allows. It goes by the verdicts' own intervals, and so shares
//! their one error rate.

use joulediff_stats::{self as stats, Interval};
use serde::Serialize;

use super::AnalysisError;
use super::model::Outcome;

#[derive(Debug, Serialize)]
pub(crate) struct Gate {
    pub(crate) limit: f64,
    /// The worst of the checks'.
    pub(crate) status: Status,
    /// Worst first, and then by change.
    pub(crate) checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Pass,
    Undecided,
    Fail,
}

#[derive(Debug, Serialize)]
pub(crate) struct Check {
    /// `None` for a benchmark that gave no figures.
    pub(crate) baseline: Option<String>,
    pub(crate) variant: String,
    pub(crate) change: Option<f64>,
    pub(crate) interval: Option<[f64; 2]>,
    pub(crate) status: Status,
}

impl Gate {
    /// Of `(baseline, variant, outcome)`. What `failed` to give a figure cannot be said to pass.
    pub(super) fn of<'a>(
        limit: f64,
        compared: impl Iterator<Item = (&'a String, &'a String, Outcome)>,
        failed: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self, AnalysisError> {
        let check = |baseline: Option<&String>, variant: &String, change, interval: Option<[f64; 2]>| Check {
            baseline: baseline.cloned(),
            variant: variant.clone(),
            change,
            interval,
            status: match stats::Gate::of(interval.map(|[low, high]| Interval { low, high }), limit) {
                stats::Gate::Pass => Status::Pass,
                stats::Gate::Undecided => Status::Undecided,
                stats::Gate::Fail => Status::Fail,
            },
        };
        let mut checks: Vec<Check> = compared
            .map(|(baseline, variant, it)| check(Some(baseline), variant, it.change, it.interval))
            .collect();
        for name in failed {
            if checks.iter().all(|it| it.variant != *name) {
                checks.push(check(None, name, None, None));
            }
        }
        let change = |it: &Check| it.change.unwrap_or(f64::INFINITY);
        checks.sort_by(|a, b| b.status.cmp(&a.status).then(change(b).total_cmp(&change(a))));
        Ok(Self { limit, status: checks.first().ok_or(AnalysisError::NothingToGate)?.status, checks })
    }

    /// The checks that gave the gate its status.
    pub(crate) fn deciding(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|it| it.status == self.status)
    }
}
