//! What has been run so far, and so what is still to do.

use std::collections::{HashMap, HashSet};

use joulediff_stats::{Change, End, Method, StoppingRule};

use crate::analysis::pairs::{self, ALPHA};
use crate::experiment::{Goal, Plan};
use crate::store::{RunSummary, Slot, Status};

#[derive(Default)]
pub(super) struct Ledger {
    runs: Vec<RunSummary>,
    good: HashSet<Slot>,
    failed: HashSet<Slot>,
    /// By variant.
    tallies: HashMap<usize, Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    good: u32,
    failed: u32,
    timed_out: u32,
}

impl Ledger {
    pub(super) fn extend(&mut self, runs: Vec<RunSummary>) {
        for run in &runs {
            let tally = self.tallies.entry(run.slot.variant).or_default();
            tally.good += u32::from(run.status == Status::Ok);
            tally.failed += u32::from(run.status == Status::Failed);
            tally.timed_out += u32::from(run.status == Status::TimedOut);
            match run.status {
                Status::Ok => self.good.insert(run.slot),
                Status::Failed | Status::TimedOut => self.failed.insert(run.slot),
                Status::Suspended | Status::Invalid | Status::Void => false,
            };
        }
        self.runs.extend(runs);
    }

    pub(super) fn runs(&self) -> &[RunSummary] {
        &self.runs
    }

    /// Whether the slots of one window need no run. A failed run is tried again on resuming, unless failures
    /// are accepted.
    pub(super) fn is_done(&self, window: &[Slot], keep_going: bool) -> bool {
        window.iter().any(|slot| self.good.contains(slot))
            || (keep_going && window.iter().all(|slot| self.failed.contains(slot)))
    }

    /// Gives the variants that have never run well another chance, since what stopped them may have been mended.
    pub(super) fn forgive(&mut self) {
        self.tallies.retain(|_, tally| tally.good > 0);
        self.failed.retain(|slot| self.tallies.contains_key(&slot.variant));
    }

    /// Whether it has never run well, and has failed twice or timed out.
    pub(super) fn is_hopeless(&self, variant: usize) -> bool {
        let tally = self.tallies.get(&variant).copied().unwrap_or_default();
        tally.good == 0 && (tally.failed > 1 || tally.timed_out > 0)
    }

    /// The rounds in all that the verdicts are expected to need, as things stand after `rounds`.
    /// It is at most `rounds` if they need no more, and `None` if no end is in sight. `idle_w` is taken off.
    pub(super) fn rounds_needed(&self, plan: &Plan, rounds: u32, idle_w: f64) -> Option<u32> {
        let energies = pairs::by_round(&self.runs, plan.variants.len(), idle_w);
        let rule = StoppingRule::new(plan.protocol.margin);
        let (rule, alpha) = match plan.effort.goal {
            Goal::Verdict => (rule, ALPHA),
            Goal::Gate(limit) => (rule.with_limit(limit), ALPHA),
            Goal::Regression(alpha) => (rule.with_limit(plan.protocol.margin), alpha),
            Goal::End(alpha) => {
                return Some(
                    rounds + u32::from(End::of(&pairs::whole(&energies), Method::Sequence, alpha).is_none()),
                );
            }
        };
        let rule = plan.effort.precision.map_or(rule, |precision| rule.with_precision(precision));
        let needed = |variant| {
            let pairs = pairs::paired(&energies[0], variant);
            // Nothing will come of waiting for a variant that never gives a figure.
            let Some(change) = Change::of_pairs(pairs, Method::Sequence, alpha / (energies.len() - 1) as f64)
            else {
                return Some(0);
            };
            Some(rounds + (rule.rounds_to_meet(&change)? - change.rounds()) as u32)
        };
        energies[1..].iter().map(needed).try_fold(0, |most, needed| Some(most.max(needed?)))
    }
}
