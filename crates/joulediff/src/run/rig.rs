//! Making one run, or several at once: prepare, stage, bring up, measure, tear down, conclude.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::lane::{Lane, Limits, Who};
use super::ports::{FreePorts, port_variable};
use super::record::{Circumstances, Finished};
use super::{Images, Machines, Metering, RunError, steady, window};
use crate::bench::Suite;
use crate::experiment::parameters::Values;
use crate::experiment::{Plan, Variant};
use crate::interrupt::{Interrupt, Interrupted};
use crate::place::host::{Host, Scratch};
use crate::place::{Attached, Refusal, Sampled, SamplerOptions, Task};
use crate::secrets::Secrets;
use crate::store::{Purpose, Slot, Warning};

/// A sampled run is repeated to this length, so as to hold a few hundred samples.
const SAMPLED_WINDOW: Duration = Duration::from_millis(300);
/// A short copy of the stack is cheaper for the work, so the long one is used only once this share of a run's
/// samples has been cut short. That run is then made again.
const MANY_CUT_SHORT: f64 = 0.05;
const DEEP_STACK_BYTES: u32 = 16 * 1024;

/// All that a run needs.
pub(crate) struct Rig<'a> {
    pub(super) plan: &'a Plan,
    /// Set if the variants are its benchmarks.
    pub(crate) suite: Option<&'a Suite>,
    pub(crate) metering: Metering,
    pub(crate) secrets: Secrets,
    pub(crate) images: Images,
    pub(super) machines: Machines,
    pub(super) host: Host,
    pub(super) scratch: Scratch,
    pub(super) interrupt: &'static Interrupt,
    pub(super) free_ports: FreePorts,
    /// Whether the work has shown that samples need a long copy of its stack.
    deep_stacks: bool,
    /// What is still to be said of a temperature that would not settle.
    pub(super) unsteady: Option<Warning>,
}

/// Runs that were made. An error after their window must not lose them, so it comes with them.
pub(super) struct Made {
    pub(super) runs: Vec<Finished>,
    pub(super) afterwards: Result<(), RunError>,
}

impl<'a> Rig<'a> {
    /// `random` keeps this experiment's files and ports apart from those of another at the same time.
    pub(crate) fn new(
        plan: &'a Plan,
        metering: Metering,
        host: Host,
        machines: Machines,
        random: u64,
        interrupt: &'static Interrupt,
    ) -> Result<Self, RunError> {
        let scratch = Scratch::create(random, host.user.clone())?;
        let images = Images::connect(plan, &host, scratch.path(), interrupt)?;
        let free_ports = FreePorts::starting_at(random);
        Ok(Self {
            plan,
            suite: None,
            metering,
            secrets: plan.secrets(),
            images,
            machines,
            host,
            scratch,
            interrupt,
            free_ports,
            deep_stacks: false,
            unsteady: None,
        })
    }

    /// Runs `slots` in one window. A warm-up has no round to tell its commands of.
    pub(super) fn make(
        &mut self,
        slots: &[Slot],
        is_warmup: bool,
    ) -> Result<Result<Made, Refusal>, RunError> {
        let (plan, directories) = (self.plan, self.directories());
        let variables: Vec<_> = slots
            .iter()
            .map(|slot| self.variables(slot.variant, (!is_warmup).then_some(slot.round)))
            .collect();
        let members = || slots.iter().map(|slot| &plan.variants[slot.variant]).zip(&variables);
        let is_sampled = slots.iter().any(|slot| matches!(slot.purpose, Purpose::Explain | Purpose::Check));

        let mut leftovers = Vec::new();
        for (slot, (variant, variables)) in slots.iter().zip(members()) {
            let prepared = self.hook("prepare", variant.hooks.prepare.as_ref(), variables, &directories);
            leftovers.push(prepared.map_err(|error| error.of_variant(slot.variant))?);
        }
        let mut lanes = Vec::new();
        for (slot, (variant, variables)) in slots.iter().zip(members()) {
            lanes.push(Lane::new(
                self.assemble(*slot, variant, variables, None)?,
                self.limits(variant, is_sampled),
            ));
        }
        // Before a service starts, so that all its threads inherit the sampler and all its libraries are seen.
        let attach =
            |lane: &mut Lane| is_sampled.then(|| self.sampler(lane.cast.billed(), slots.len())).transpose();
        let samplers = match lanes.iter_mut().map(attach).collect::<Result<Vec<_>, _>>() {
            Ok(samplers) => samplers,
            Err(refused) => return Ok(Err(refused)),
        };
        for ((lane, slot), (variant, variables)) in lanes.iter_mut().zip(slots).zip(members()) {
            leftovers.push(
                self.bring_up(lane, variant, variables).map_err(|error| error.of_variant(slot.variant))?,
            );
        }
        // A start-up that a signal cut short is no failure of the variant's.
        self.interrupt.check()?;
        if lanes.iter().any(|lane| lane.seen.trouble.is_none()) {
            self.interrupt.sleep(plan.protocol.pause)?;
            if plan.protocol.tuning.cool_until_steady {
                self.unsteady = self.wait_until_steady()?.or(self.unsteady.take());
            }
        }

        let started = SystemTime::now();
        let suspended = window::observe(&mut lanes, &mut self.metering, plan.interval(), self.interrupt)?;

        let profiles: Vec<_> = samplers.into_iter().map(|sampler| sampler.map(Attached::finish)).collect();
        let is_shallow =
            |it: &Sampled| it.cut_short as f64 > MANY_CUT_SHORT * it.profile.samples.len() as f64;
        let needs_deep_stacks = !self.deep_stacks && profiles.iter().flatten().any(is_shallow);
        let circumstances =
            Circumstances { started, suspended, cpus: plan.idle_cpus(&self.machines.measured_cpus(plan)) };
        let finish = |((slot, lane), sampled): ((&Slot, Lane), Option<Sampled>)| {
            self.record(*slot, lane, sampled.map(|it| it.profile), &circumstances)
        };
        let runs = slots.iter().zip(lanes).zip(profiles).map(finish).collect();
        let conclude = |(variant, variables): (&Variant, _)| {
            self.hook("conclude", variant.hooks.conclude.as_ref(), variables, &directories)
        };
        let afterwards = members().try_for_each(|member| conclude(member).map(drop));
        if needs_deep_stacks && afterwards.is_ok() {
            drop(leftovers);
            self.deep_stacks = true;
            return self.make(slots, is_warmup);
        }
        Ok(Ok(Made { runs, afterwards }))
    }

    pub(super) fn wait_until_steady(&self) -> Result<Option<Warning>, Interrupted> {
        steady::wait(&self.metering.conditions, self.plan.protocol.tuning.steady_for(), self.interrupt)
    }

    /// Gets a service ready and populated, unless its start-up is to be measured.
    pub(super) fn bring_up(
        &self,
        lane: &mut Lane,
        variant: &Variant,
        variables: &BTreeMap<String, String>,
    ) -> Result<Option<Task>, RunError> {
        if lane.cast.has_load
            && !self.plan.protocol.measure_startup
            && let Err(trouble) = lane.cast.services[0].bring_up(self.interrupt)?
        {
            lane.fail(Who::Service(0), trouble);
            return Ok(None);
        }
        let mut variables = variables.clone();
        variables.extend(port_variable(&lane.cast.values));
        self.hook("populate", variant.hooks.populate.as_ref(), &variables, &lane.cast.values)
    }

    fn sampler(&self, task: &Task, concurrent: usize) -> Result<Attached, Refusal> {
        let rate = self.plan.effort.explain.unwrap_or_default().rate;
        task.sample(SamplerOptions {
            rate,
            concurrent,
            stack_bytes: self.deep_stacks.then_some(DEEP_STACK_BYTES),
        })
    }

    /// `{scratch}` lasts for this invocation. `{cache}` lasts from one to the next, and whoever uses it makes it.
    pub(super) fn directories(&self) -> Values {
        let scratch = self.scratch.path().to_owned();
        self.directories_in([scratch.clone(), self.host.caches().unwrap_or(scratch)])
    }

    pub(super) fn directories_in(&self, [scratch, caches]: [PathBuf; 2]) -> Values {
        let paths = [("scratch", scratch), ("cache", caches.join("joulediff").join(&self.plan.name))];
        paths.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned())).into()
    }

    /// What every command is told. Rounds count from 1 here, as they do on the screen.
    pub(super) fn variables(&self, variant: usize, round: Option<u32>) -> BTreeMap<String, String> {
        let run = [
            ("variant", self.plan.variants[variant].name.clone()),
            ("round", round.map_or(0, |round| round + 1).to_string()),
        ];
        let all = self.directories().into_iter().chain(run.map(|(name, value)| (name.to_owned(), value)));
        all.map(|(name, value)| (format!("JOULEDIFF_{}", name.to_uppercase()), value)).collect()
    }

    pub(super) fn limits(&self, variant: &Variant, is_sampled: bool) -> Limits {
        let (protocol, hooks) = (&self.plan.protocol, &variant.hooks);
        // Work that needs a fresh state cannot simply be done twice.
        let has_state = variant.load.is_some()
            || [&hooks.prepare, &hooks.populate, &hooks.conclude].iter().any(|hook| hook.is_some());
        // Nor can phases be found in several runs on end, so with those only the meter may ask for it.
        let for_samples =
            if is_sampled && self.plan.phases.is_none() { SAMPLED_WINDOW } else { Duration::ZERO };
        // Between two repeats on another machine, the window would wait for the network.
        let can_repeat = protocol.repeat && !has_state && variant.work.far.is_none();
        Limits {
            fill: if can_repeat { self.metering.min_window().max(for_samples) } else { Duration::ZERO },
            timeout: self.plan.effort.timeout,
            linger: protocol.linger,
            ignore_failure: protocol.ignore_failure,
            with_startup: protocol.measure_startup && variant.load.is_some(),
            with_shutdown: protocol.measure_shutdown && variant.load.is_some(),
        }
    }
}
