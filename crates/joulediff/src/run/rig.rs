//! Making one run, or several at once: prepare, stage, measure, tear down, conclude.

use std::time::{Duration, SystemTime};

use joulediff_profile::{Options, Profile, Sampler, SamplerError};

use super::lane::{Lane, Limits};
use super::record::{Circumstances, Finished};
use super::{Interrupt, Metering, RunError, window};
use crate::experiment::{CpuList, Plan, Variant};
use crate::place::host::{Host, Scratch};
use crate::place::{Place, Staging};
use crate::secrets::Secrets;
use crate::store::{Purpose, Slot};

/// A sampled run is repeated to this length, so as to hold a few hundred samples.
const SAMPLED_WINDOW: Duration = Duration::from_millis(300);

/// A short copy of the stack is cheaper for the work, so the long one is used only once this share of a run's
/// samples has been cut short. That run is then made again.
const MANY_CUT_SHORT: f64 = 0.05;
const DEEP_STACK_BYTES: u32 = 16 * 1024;

/// All that a run needs.
pub(crate) struct Rig<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) metering: Metering,
    pub(crate) host: Host,
    pub(crate) scratch: Scratch,
    pub(crate) secrets: Secrets,
    pub(crate) interrupt: &'a Interrupt,
    /// Whether the work has shown that samples need a long copy of its stack.
    pub(crate) deep_stacks: bool,
}

/// Runs that were made. An error after their window must not lose them, so it comes with them.
pub(super) struct Made {
    pub(super) runs: Vec<Finished>,
    pub(super) afterwards: Result<(), RunError>,
}

impl Rig<'_> {
    /// Runs `slots` in one window. A warm-up has no round to tell its commands of.
    pub(super) fn make(
        &mut self,
        slots: &[Slot],
        is_warmup: bool,
    ) -> Result<Result<Made, SamplerError>, RunError> {
        let plan = self.plan;
        let variables: Vec<_> = slots
            .iter()
            .map(|slot| self.variables(slot.variant, (!is_warmup).then_some(slot.round)))
            .collect();
        let members = || slots.iter().map(|slot| &plan.variants[slot.variant]).zip(&variables);
        let is_sampled = slots.iter().any(|slot| slot.purpose == Purpose::Explain);

        let mut helpers = Vec::new();
        for (variant, variables) in members() {
            helpers.push(self.hook("prepare", variant.hooks.prepare.as_ref(), variables)?);
        }
        let mut lanes = Vec::new();
        for (variant, variables) in members() {
            let task =
                self.host.stage(&variant.work, &Staging { variables: variables.clone(), billed: true })?;
            lanes.push(Lane::new(task, self.limits(variant, is_sampled)));
        }
        let attach = |lane: &Lane| {
            let mut options = Options::default();
            (options.rate, options.concurrent) = (plan.effort.explain.unwrap_or_default().rate, slots.len());
            if self.deep_stacks {
                options.stack_bytes = DEEP_STACK_BYTES;
            }
            is_sampled.then(|| Sampler::attach(&[lane.task.keeper()], &options)).transpose()
        };
        let samplers = match lanes.iter().map(attach).collect::<Result<Vec<_>, _>>() {
            Ok(samplers) => samplers,
            Err(refused) => return Ok(Err(refused)),
        };
        self.interrupt.sleep(plan.protocol.pause)?;

        let started = SystemTime::now();
        let suspended =
            window::observe(&mut lanes, &mut self.metering, plan.protocol.interval, self.interrupt)?;

        let profiles: Vec<_> = samplers.into_iter().map(|sampler| sampler.map(Sampler::finish)).collect();
        let is_shallow = |it: &Profile| it.cut_short as f64 > MANY_CUT_SHORT * it.samples.len() as f64;
        let needs_deep_stacks = !self.deep_stacks && profiles.iter().flatten().any(is_shallow);
        let finish = |((slot, lane), profile): ((&Slot, Lane), Option<Profile>)| {
            let cpus = plan.variants[slot.variant]
                .work
                .cpus
                .as_ref()
                .map_or_else(|| CpuList::allowed().count(), CpuList::count);
            self.record(*slot, lane, profile, &Circumstances { started, suspended, cpus })
        };
        let runs = slots.iter().zip(lanes).zip(profiles).map(finish).collect();
        let afterwards = members().try_for_each(|(variant, variables)| {
            self.hook("conclude", variant.hooks.conclude.as_ref(), variables).map(drop)
        });
        if needs_deep_stacks && afterwards.is_ok() {
            drop(helpers);
            self.deep_stacks = true;
            return self.make(slots, is_warmup);
        }
        Ok(Ok(Made { runs, afterwards }))
    }

    /// What every command is told. Rounds count from 1 here, as they do on the screen.
    pub(super) fn variables(&self, variant: usize, round: Option<u32>) -> Vec<(String, String)> {
        [
            ("JOULEDIFF_SCRATCH", Some(self.scratch.path().to_string_lossy().into_owned())),
            ("JOULEDIFF_VARIANT", Some(self.plan.variants[variant].name.clone())),
            ("JOULEDIFF_ROUND", Some(round.map_or(0, |round| round + 1).to_string())),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
    }

    fn limits(&self, variant: &Variant, is_sampled: bool) -> Limits {
        let protocol = &self.plan.protocol;
        // A command that needs preparing or concluding cannot simply be run twice.
        let may_repeat =
            protocol.repeat && variant.hooks.prepare.is_none() && variant.hooks.conclude.is_none();
        let wanted = self.metering.min_window().max(if is_sampled { SAMPLED_WINDOW } else { Duration::ZERO });
        Limits {
            fill: if may_repeat { wanted } else { Duration::ZERO },
            timeout: self.plan.effort.timeout,
            linger: protocol.linger,
            ignore_failure: protocol.ignore_failure,
        }
    }
}
