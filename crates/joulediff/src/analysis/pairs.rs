//! Pairing runs by their round, so that whatever a round's runs share cancels.

use std::collections::BTreeMap;

use joulediff_stats::Method;

use super::model::{Difference, ends};
use crate::store::{Purpose, RunSummary, Status};

/// The chance that any of an experiment's intervals for a change misses.
pub(crate) const ALPHA: f64 = 0.05;

/// One value for each round that has one.
pub(crate) type ByRound<T> = BTreeMap<u32, T>;

/// Whether `run` enters the figures for `purpose`.
pub(super) fn counts(run: &RunSummary, purpose: Purpose) -> bool {
    run.slot.purpose == purpose && run.status == Status::Ok && run.energy_j.is_some()
}

/// What verdicts compare: energy, per unit of work if that is known. A window in which the meter did not move has
/// no ratio to any other.
pub(super) fn per_unit(run: &RunSummary) -> Option<f64> {
    Some(run.energy_j? / run.work.unwrap_or(1.0)).filter(|&energy| energy > 0.0)
}

/// Each variant's figures for the verdict.
pub(crate) fn by_round(runs: &[RunSummary], variants: usize) -> Vec<ByRound<f64>> {
    let mut energies = vec![ByRound::new(); variants];
    for run in runs.iter().filter(|run| counts(run, Purpose::Verdict)) {
        if let (Some(rounds), Some(energy)) = (energies.get_mut(run.slot.variant), per_unit(run)) {
            rounds.insert(run.slot.round, energy);
        }
    }
    energies
}

/// Brings runs that did different amounts of work to one amount, so that their joules can be subtracted.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub(super) work: Option<f64>,
}

impl Scale {
    pub(super) fn of(self, run: &RunSummary) -> f64 {
        self.work.zip(run.work).map_or(1.0, |(common, own)| common / own)
    }
}

pub(crate) fn paired<'a>(
    baseline: &'a ByRound<f64>,
    variant: &'a ByRound<f64>,
) -> impl Iterator<Item = (f64, f64)> {
    both(baseline, variant).map(|(a, b)| (*a, *b))
}

pub(super) fn both<'a, T>(
    baseline: &'a ByRound<T>,
    variant: &'a ByRound<T>,
) -> impl Iterator<Item = (&'a T, &'a T)> {
    baseline.iter().filter_map(|(round, first)| Some((first, variant.get(round)?)))
}

impl Difference {
    /// From `[baseline, variant]` in each of at least one round. The interval is Student's, for this difference
    /// alone: it ranks suspects, and is not corrected for their number.
    pub(super) fn of(rounds: &[[f64; 2]]) -> Self {
        let mean = |side: usize| rounds.iter().map(|round| round[side]).sum::<f64>() / rounds.len() as f64;
        let deltas: Vec<f64> = rounds.iter().map(|[baseline, variant]| variant - baseline).collect();
        let interval = Method::Student.interval(&deltas, ALPHA).map(ends);
        Self { delta_j: mean(1) - mean(0), interval, baseline_j: mean(0), variant_j: mean(1) }
    }
}

/// Sorts so that what contributes most to a difference of this sign comes first, and what offsets it last.
pub(super) fn rank<T>(items: &mut [T], overall: f64, delta: impl Fn(&T) -> f64) {
    items.sort_by(|a, b| (delta(b) * overall.signum()).total_cmp(&(delta(a) * overall.signum())));
}
