//! Energy phase by phase.

use std::collections::HashMap;

use super::model::{Difference, Function, Phase, PhaseChange, PhaseMethod};
use super::pairs::{ByRound, Scale, both, counts, rank};
use super::phases::lay_out;
use crate::store::{Phasing, Purpose, RunSummary, Store, StoreError, Warning};

/// A phase is resolved if it spans this many readings on average. A shorter one mostly gets its neighbours' power.
const READINGS_TO_RESOLVE: f64 = 2.0;

/// The phases that an experiment's runs share.
pub(super) struct Timeline {
    pub(super) names: Vec<String>,
    pub(super) method: PhaseMethod,
    /// By run id.
    cuts: HashMap<i64, Vec<i64>>,
}

/// One variant's phases.
pub(super) struct Phased {
    pub(super) means: Vec<Phase>,
    /// Each phase's energy, at the common scale.
    rounds: ByRound<Vec<f64>>,
}

impl Timeline {
    /// `None` if there are no runs, or if they were repeated within their windows.
    pub(super) fn read(
        store: &Store,
        runs: &[RunSummary],
        phasing: &Phasing,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Self>, StoreError> {
        if runs.iter().any(|run| counts(run, Purpose::Verdict) && run.repeats > 1) {
            warnings.push(Warning::new(
                "no-phases",
                "The runs are too short for this meter to divide into phases.",
            ));
            return Ok(None);
        }
        let is_usable = |run: &&RunSummary| {
            (counts(run, Purpose::Verdict) || counts(run, Purpose::Explain)) && run.repeats == 1
        };
        let runs: Vec<&RunSummary> = runs.iter().filter(is_usable).collect();
        if runs.is_empty() {
            return Ok(None);
        }
        let windows: Vec<i64> = runs.iter().map(|run| run.window_ns).collect();
        let (layout, about_markers) = lay_out(phasing, &windows, |index| store.lines(runs[index].id))?;
        warnings.extend(about_markers);
        let source = match (layout.marker, &phasing.pattern) {
            (None, _) => "equal-parts",
            (Some(_), Some(_)) => "pattern",
            (Some(_), None) => "found",
        };
        let cuts = runs.iter().map(|run| run.id).zip(layout.cuts).collect();
        Ok(Some(Self { names: layout.names, method: PhaseMethod { source, marker: layout.marker }, cuts }))
    }

    pub(super) fn cuts(&self, run: &RunSummary) -> Option<&[i64]> {
        self.cuts.get(&run.id).map(Vec::as_slice)
    }

    /// `None` if the variant has no run that counts.
    pub(super) fn of_variant(
        &self,
        store: &Store,
        runs: &[&RunSummary],
        channel: usize,
        scale: Scale,
    ) -> Result<Option<Phased>, StoreError> {
        let runs: Vec<_> = runs
            .iter()
            .filter(|run| counts(run, Purpose::Verdict))
            .filter_map(|run| Some((run, self.cuts(run)?)))
            .collect();
        let mut means: Vec<Phase> =
            self.names.iter().map(|name| Phase { name: name.clone(), ..Phase::default() }).collect();
        let (mut rounds, mut interval_s, count) = (ByRound::new(), 0.0, runs.len() as f64);
        for (run, cuts) in &runs {
            let series = store.reading(run.id, channel)?.series;
            let energies: Vec<f64> =
                cuts.windows(2).map(|phase| series.between(phase[0], phase[1]) / 1e6).collect();
            for ((mean, energy), phase) in means.iter_mut().zip(&energies).zip(cuts.windows(2)) {
                mean.energy_j += energy / count;
                mean.time_s += (phase[1] - phase[0]) as f64 / 1e9 / count;
            }
            interval_s += run.time_s / series.points().len().saturating_sub(1).max(1) as f64 / count;
            rounds.insert(run.slot.round, energies.iter().map(|energy| energy * scale.of(run)).collect());
        }
        means.iter_mut().for_each(|phase| phase.resolved = phase.time_s >= READINGS_TO_RESOLVE * interval_s);
        Ok((!runs.is_empty()).then_some(Phased { means, rounds }))
    }
}

impl Phased {
    /// Largest contribution to the difference first. `functions` gives those of a phase, in a direction.
    pub(super) fn against(
        &self,
        baseline: &Self,
        direction: Option<f64>,
        functions: impl Fn(usize, f64) -> Option<Vec<Function>>,
    ) -> Option<Vec<PhaseChange>> {
        let rounds: Vec<_> = both(&baseline.rounds, &self.rounds).collect();
        rounds.first()?;
        let difference = |phase: usize| {
            Difference::of(&rounds.iter().map(|(a, b)| [a[phase], b[phase]]).collect::<Vec<_>>())
        };
        let differences: Vec<Difference> = (0..self.means.len()).map(difference).collect();
        let total: f64 = differences.iter().map(|difference| difference.delta_j).sum();
        let change = |(index, difference): (usize, Difference)| PhaseChange {
            name: self.means[index].name.clone(),
            share: Some(difference.delta_j / total).filter(|share| share.is_finite()),
            resolved: self.means[index].resolved && baseline.means[index].resolved,
            functions: functions(index, difference.delta_j),
            difference,
        };
        let mut changes: Vec<PhaseChange> = differences.into_iter().enumerate().map(change).collect();
        rank(&mut changes, direction.unwrap_or(total), |change| change.difference.delta_j);
        Some(changes)
    }
}
