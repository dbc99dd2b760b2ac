//! The relative change from a baseline to a variant, and the verdict on it.
//!
//! The unit of evidence is the logarithm of one round's ratio. Whatever scales a whole round, such as
//! heat or a busy neighbour, cancels in it, and for equal variants in shuffled order it is symmetric
//! about zero however skewed the noise is.

use crate::{Interval, Method, Summary};

/// What an interval says about a variant against its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The whole interval is above zero, and not all within the margin.
    More,
    /// The whole interval is below zero, and not all within the margin.
    Less,
    /// The whole interval lies within the margin.
    Same,
    /// The interval holds both zero and changes that matter.
    Undecided,
}

impl Verdict {
    /// What `interval` says of a change, where those smaller than `margin` (0.01 for 1%) do not matter.
    pub fn of(interval: Option<Interval>, margin: f64) -> Self {
        judge(interval, margin)
    }
}

/// A variant's change against its baseline, from paired rounds. 0.24 means 24% more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    log_ratios: Summary,
    method: Method,
    alpha: f64,
}

/// Beyond this many rounds, [`Change::rounds_to_decide`] gives up.
const MOST_ROUNDS: usize = 1 << 20;

impl Change {
    /// From `(baseline, variant)` pairs, with an interval that misses with probability `alpha`.
    /// `None` if there are no pairs, or if a value is not positive, so that it has no ratio.
    pub fn of_pairs(pairs: impl IntoIterator<Item = (f64, f64)>, method: Method, alpha: f64) -> Option<Self> {
        let log_ratios: Vec<f64> =
            pairs.into_iter().map(|(base, variant)| variant.ln() - base.ln()).collect();
        Some(Self { log_ratios: Summary::of(&log_ratios)?, method, alpha })
    }

    /// How many pairs it rests on.
    pub fn rounds(&self) -> usize {
        self.log_ratios.count
    }

    /// The geometric mean of the rounds' ratios, less one.
    pub fn estimate(&self) -> f64 {
        self.log_ratios.mean.exp_m1()
    }

    /// The interval for the change, or `None` while there are too few rounds to bound it.
    pub fn interval(&self) -> Option<Interval> {
        self.interval_after(self.rounds())
    }

    /// The verdict, where changes smaller than `margin` (0.01 for 1%) do not matter.
    pub fn verdict(&self, margin: f64) -> Verdict {
        judge(self.interval(), margin)
    }

    /// How many rounds in all would give a verdict, if the change and the noise stay as seen so far.
    /// `None` if the noise is unknown, or no practical number would do.
    pub fn rounds_to_decide(&self, margin: f64) -> Option<usize> {
        self.rounds_until(|interval| judge(interval, margin) != Verdict::Undecided)
    }

    /// The fewest rounds, not below the present number, whose projected interval is `enough`.
    pub(crate) fn rounds_until(&self, enough: impl Fn(Option<Interval>) -> bool) -> Option<usize> {
        let suffices = |rounds| enough(self.interval_after(rounds));
        let (mut low, mut high) = (self.rounds(), self.rounds());
        while !suffices(high) {
            (low, high) = (high + 1, high * 2);
            if high > MOST_ROUNDS {
                return None;
            }
        }
        while low < high {
            let middle = low.midpoint(high);
            if suffices(middle) { high = middle } else { low = middle + 1 }
        }
        Some(high)
    }

    fn interval_after(&self, rounds: usize) -> Option<Interval> {
        let logs = self.method.around(self.log_ratios.mean, self.log_ratios.sd?, rounds, self.alpha)?;
        let interval = Interval { low: logs.low.exp_m1(), high: logs.high.exp_m1() };
        interval.high.is_finite().then_some(interval)
    }
}

pub(crate) fn judge(interval: Option<Interval>, margin: f64) -> Verdict {
    match interval {
        Some(Interval { low, high }) if -margin <= low && high <= margin => Verdict::Same,
        Some(Interval { low, .. }) if low > 0.0 => Verdict::More,
        Some(Interval { high, .. }) if high < 0.0 => Verdict::Less,
        _ => Verdict::Undecided,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_interval_decides_the_verdict() {
        for (case, low, high, want) in [
            ("clearly more", 0.05, 0.2, Verdict::More),
            ("clearly less", -0.2, -0.05, Verdict::Less),
            ("narrow around zero", -0.004, 0.009, Verdict::Same),
            ("real but too small to matter", 0.002, 0.008, Verdict::Same),
            ("real and perhaps large enough", 0.002, 0.02, Verdict::More),
            ("wide around zero", -0.004, 0.02, Verdict::Undecided),
        ] {
            assert_eq!(judge(Some(Interval { low, high }), 0.01), want, "{case}");
        }
        assert_eq!(judge(None, 0.01), Verdict::Undecided);
    }

    #[test]
    fn values_without_a_ratio_give_no_change() {
        for pair in [(0.0, 1.0), (1.0, 0.0), (-1.0, -2.0), (0.0, 0.0)] {
            assert_eq!(Change::of_pairs([pair], Method::Student, 0.05), None, "{pair:?}");
        }
    }

    #[test]
    fn the_projected_rounds_are_the_fewest_that_decide() {
        let pairs = [1.10, 0.95, 1.08, 1.0, 1.04].map(|variant| (1.0, variant));
        let change = Change::of_pairs(pairs, Method::Sequence, 0.05).unwrap();
        let rounds = change.rounds_to_decide(0.01).unwrap();
        assert_eq!(judge(change.interval_after(rounds), 0.01), Verdict::More);
        assert_eq!(judge(change.interval_after(rounds - 1), 0.01), Verdict::Undecided);
    }

    proptest! {
        #[test]
        fn drift_that_scales_whole_rounds_cancels(
            rounds in prop::collection::vec((0.5..2.0f64, 0.5..2.0f64, 0.01..100.0f64), 1..30),
        ) {
            let of = |pairs: Vec<_>| Change::of_pairs(pairs, Method::Sequence, 0.05).unwrap().estimate();
            let steady = of(rounds.iter().map(|&(a, b, _)| (a, b)).collect());
            let drifting = of(rounds.iter().map(|&(a, b, drift)| (a * drift, b * drift)).collect());
            let swapped = of(rounds.iter().map(|&(a, b, _)| (b, a)).collect());
            prop_assert!((steady - drifting).abs() < 1e-9);
            prop_assert!(((1.0 + steady) * (1.0 + swapped) - 1.0).abs() < 1e-9);
        }
    }
}
