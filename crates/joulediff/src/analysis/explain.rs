//! What the sampled rounds say.

use std::ops::Range;

use super::attribution::attribute;
use super::bill::{Bill, KERNEL, NOT_SAMPLED, subject};
use super::functions;
use super::model::{Difference, Explanation, Function, Sampling};
use super::pairs::{ByRound, Scale, both, counts};
use super::timeline::Timeline;
use crate::store::{Purpose, RunSummary, Store, StoreError};

const FUNCTIONS_PER_PHASE: usize = 10;

/// A function's energy above idle in one sampled run.
pub(crate) struct FunctionEnergy {
    /// `None` if the run has no phases, or the energy no samples.
    pub(crate) phase: Option<usize>,
    pub(crate) name: String,
    pub(crate) library: String,
    pub(crate) energy_j: f64,
}

/// They add up to the run's energy above idle. There are none if it was not sampled.
pub(crate) fn function_energies(
    store: &Store,
    run: &RunSummary,
    channel: usize,
    timeline: Option<&Timeline>,
) -> Result<Vec<FunctionEnergy>, StoreError> {
    let sampled = Sampled::read(store, &[run], channel, Scale::default(), timeline)?;
    let Some(SampledRun { mut bill, phases, .. }) = sampled.and_then(|it| it.runs.into_values().next())
    else {
        return Ok(Vec::new());
    };
    bill.0.retain(|payer, _| phases.is_empty() || payer.name == NOT_SAMPLED);
    let bills = phases.into_iter().enumerate().map(|(phase, bill)| (Some(phase), bill)).chain([(None, bill)]);
    let lines = |(phase, bill): (Option<usize>, Bill)| {
        bill.0.into_iter().map(move |(payer, charge)| FunctionEnergy {
            phase,
            name: payer.name,
            library: payer.library,
            energy_j: charge.joules,
        })
    };
    Ok(bills.flat_map(lines).collect())
}

/// One variant's sampled runs.
pub(super) struct Sampled {
    runs: ByRound<SampledRun>,
    pub(super) quality: Sampling,
}

struct SampledRun {
    bill: Bill,
    /// Empty if the run has no phases.
    phases: Vec<Bill>,
    above_idle: f64,
    idle: f64,
}

impl Sampled {
    /// `None` if the variant has no sampled run.
    pub(super) fn read(
        store: &Store,
        runs: &[&RunSummary],
        channel: usize,
        scale: Scale,
        timeline: Option<&Timeline>,
    ) -> Result<Option<Self>, StoreError> {
        let mut found = ByRound::new();
        let (mut samples, mut unresolved, mut lost, mut includes_kernel) = (0, 0, 0, true);
        for run in runs.iter().filter(|run| counts(run, Purpose::Explain)) {
            let Some(profile) = store.profile(run.id)? else { continue };
            let energy = attribute(run, &store.reading(run.id, channel)?, &profile);
            let factor = scale.of(run);
            let bill_for = |range: Range<usize>| {
                Bill::of(&profile, range.map(|at| (profile.samples[at].1, energy.samples[at] * factor)))
            };
            // The first and last phases take any samples on the window's edges.
            let first_from = |time: i64| {
                profile
                    .samples
                    .partition_point(|sample| time > 0 && (sample.0 < time || time >= run.window_ns))
            };
            let cuts = timeline.and_then(|timeline| timeline.cuts(run)).unwrap_or_default();
            let phases =
                cuts.windows(2).map(|phase| bill_for(first_from(phase[0])..first_from(phase[1]))).collect();
            let mut bill = bill_for(0..profile.samples.len());
            bill.add_unsampled("unknown", energy.unsampled * factor);
            bill.add_unsampled(KERNEL, energy.hidden_kernel * factor);
            let above_idle = bill.0.values().map(|charge| charge.joules).sum();
            found.insert(run.slot.round, SampledRun { bill, phases, above_idle, idle: energy.idle * factor });

            let is_nameless = |stack: u32| subject(&profile, &profile.stacks[stack as usize]).name.is_none();
            unresolved += profile.samples.iter().filter(|sample| is_nameless(sample.1)).count() as u64;
            samples += profile.samples.len() as u64;
            lost = profile.lost.saturating_add(lost);
            includes_kernel &= profile.includes_kernel;
        }
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let (unresolved_share, lost_share) =
            (share(unresolved, samples), share(lost, samples.saturating_add(lost)));
        let quality = Sampling { runs: found.len(), samples, includes_kernel, unresolved_share, lost_share };
        Ok((!found.is_empty()).then_some(Self { runs: found, quality }))
    }

    /// Whether the work stands out from idle at all. If not, there is only noise to split among functions.
    pub(super) fn is_above_idle(&self) -> bool {
        let sum = |part: fn(&SampledRun) -> f64| self.runs.values().map(part).sum::<f64>();
        sum(|run| run.above_idle) > 0.01 * sum(|run| run.idle)
    }

    /// The functions that differ most within one phase, in the direction of `delta`.
    pub(super) fn within_phase(&self, baseline: &Self, phase: usize, delta: f64) -> Option<Vec<Function>> {
        let bills = both(&baseline.runs, &self.runs)
            .filter_map(|(a, b)| Some([a.phases.get(phase)?, b.phases.get(phase)?]));
        let bills: Vec<[&Bill; 2]> = bills.collect();
        bills.first()?;
        Some(functions::compare(&bills, delta).0.into_iter().take(FUNCTIONS_PER_PHASE).collect())
    }

    /// `direction` is the sign of the verdict, if it has one.
    pub(super) fn against(&self, baseline: &Self, direction: Option<f64>) -> Option<Explanation> {
        let rounds: Vec<[&SampledRun; 2]> = both(&baseline.runs, &self.runs).map(Into::into).collect();
        rounds.first()?;
        let delta = |part: fn(&SampledRun) -> f64| {
            Difference::of(&rounds.iter().map(|round| round.map(part)).collect::<Vec<_>>()).delta_j
        };
        let above_idle_delta_j = delta(|run| run.above_idle);
        let bills: Vec<[&Bill; 2]> = rounds.iter().map(|round| round.map(|run| &run.bill)).collect();
        let (functions, libraries) = functions::compare(&bills, direction.unwrap_or(above_idle_delta_j));
        Some(Explanation { functions, libraries, above_idle_delta_j, idle_delta_j: delta(|run| run.idle) })
    }
}
