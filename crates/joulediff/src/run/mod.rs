//! Carrying out a plan: set-up, warm-up, rounds until the answer is known, rounds under the sampler, clean-up.
//!
//! The schedule follows from the seed, and the result says which of its runs are done. So resuming is just
//! running again.

mod error;
mod hooks;
mod interrupt;
mod lane;
mod ledger;
mod metering;
mod record;
mod rig;
mod window;

use std::time::{Duration, Instant};

use joulediff_profile::SamplerError;
use miette::Diagnostic;

pub(crate) use self::error::RunError;
pub(crate) use self::interrupt::Interrupt;
use self::ledger::Ledger;
pub(crate) use self::metering::Metering;
use self::rig::Made;
pub(crate) use self::rig::Rig;
use crate::analysis::model::Verdict;
use crate::analysis::{Question, analyse};
use crate::experiment::{Plan, Program, schedule};
use crate::place::Task;
use crate::store::{Purpose, Slot, Status, Store, Warning};

/// How often a run is tried that was spoilt by something other than its own command.
const ATTEMPTS: usize = 3;

/// Warnings about how the last invocation ended, which the next one makes anew.
const UNFINISHED: &str = "unfinished";
const IMPRECISE: &str = "precision-not-reached";
const SAMPLING_REFUSED: &str = "sampling-refused";

/// Where an experiment stands. It is given between runs only, so showing it costs the measurement nothing.
pub(crate) struct Progress {
    pub(crate) doing: String,
    /// Rounds done and rounds expected in all, of every purpose.
    pub(crate) rounds: (u32, u32),
    pub(crate) time_left: Option<Duration>,
}

pub(crate) fn run(
    rig: Rig,
    store: &Store,
    seed: u64,
    show: &mut dyn FnMut(&Progress),
) -> Result<(), RunError> {
    let mut ledger = Ledger::default();
    ledger.extend(store.runs(0, 0)?);
    let plan = rig.plan;
    let mut runner = Runner { plan, rig, store, seed, show, ledger, set_up: Vec::new(), pace: None };
    let outcome = runner.all_rounds();
    outcome.and(runner.clean_up())
}

struct Runner<'a> {
    plan: &'a Plan,
    rig: Rig<'a>,
    store: &'a Store,
    seed: u64,
    show: &'a mut dyn FnMut(&Progress),
    ledger: Ledger,
    /// For each variant whose set-up has begun, what that left running.
    set_up: Vec<Option<Task>>,
    /// When this invocation's first round began, and how many it has finished.
    pace: Option<(Instant, u32)>,
}

impl Runner<'_> {
    fn all_rounds(&mut self) -> Result<(), RunError> {
        self.store.withdraw(IMPRECISE)?;
        let unfinished = Warning::new(UNFINISHED, "The experiment was stopped before its end.");
        self.store
            .warn(&unfinished.with_help("repeat its command with --out FILE --resume to continue it"))?;
        let rounds = self.verdict_rounds()?;
        if let Some(explain) = self.plan.effort.explain {
            self.store.withdraw(SAMPLING_REFUSED)?;
            if let Err(refused) = self.explain_rounds(rounds, explain.round_limits())? {
                let warning = Warning::new(
                    SAMPLING_REFUSED,
                    format!("The difference could not be explained, because {refused}."),
                );
                self.store.warn(&Warning { help: refused.help().map(|fix| fix.to_string()), ..warning })?;
            }
        }
        Ok(self.store.withdraw(UNFINISHED)?)
    }

    /// Gives the number of rounds that there are in the end.
    fn verdict_rounds(&mut self) -> Result<u32, RunError> {
        let (min, max) = self.plan.round_limits();
        let explaining = self.plan.effort.explain.map_or(0, |explain| explain.round_limits().0);
        let mut round = 0;
        while round < max {
            let (windows, is_begun) = self.windows_to_do(Purpose::Verdict, round);
            if !windows.is_empty() {
                let needed =
                    if round < min { Some(min) } else { self.ledger.rounds_needed(self.plan, round) };
                let expected =
                    needed.unwrap_or(max).min(max).min(round.saturating_add(self.rounds_in_budget()));
                if expected <= round && !is_begun {
                    break;
                }
                self.get_ready()?;
                let expected = expected.max(round + 1);
                let about = if self.plan.protocol.rounds.is_some() { "" } else { "about " };
                let label = format!("round {} of {about}{expected}", round + 1);
                self.round(&windows, &label, (round, expected + explaining))?
                    .expect("these rounds are not sampled");
            }
            round += 1;
        }
        if self.plan.effort.precision.is_some()
            && self.ledger.rounds_needed(self.plan, round).is_none_or(|needed| needed > round)
        {
            let warning =
                Warning::new(IMPRECISE, "The limit on rounds or time came before the wanted precision.");
            self.store.warn(&warning.with_help("raise the limit, and continue with --resume"))?;
        }
        Ok(round)
    }

    fn explain_rounds(
        &mut self,
        done_before: u32,
        (min, max): (u32, u32),
    ) -> Result<Result<(), SamplerError>, RunError> {
        let mut knows_idle = false;
        for round in 0..max {
            let (windows, is_begun) = self.windows_to_do(Purpose::Explain, round);
            if windows.is_empty() {
                continue;
            }
            if round >= min && !is_begun && (self.rounds_in_budget() == 0 || !self.cause_is_unclear()?) {
                break;
            }
            let rounds = min.max(round + 1);
            self.get_ready()?;
            if !std::mem::replace(&mut knows_idle, true) {
                self.rig.metering.measure_idle(self.rig.interrupt)?;
            }
            let label = format!("sampling round {} of {rounds}", round + 1);
            if let Err(refused) = self.round(&windows, &label, (done_before + round, done_before + rounds))? {
                return Ok(Err(refused));
            }
        }
        Ok(Ok(()))
    }

    /// Whether some variant differs, and yet the function that leads its difference could be noise.
    fn cause_is_unclear(&self) -> Result<bool, RunError> {
        let comparisons = analyse(self.store, &Question::default())?.comparisons;
        let differing = comparisons.iter().filter(|it| matches!(it.verdict, Verdict::More | Verdict::Less));
        let mut leaders = differing.filter_map(|it| it.explanation.as_ref()?.functions.first());
        Ok(leaders.any(|leader| !leader.difference.is_clear()))
    }

    /// A round's slots in order, grouped by the window that they run in.
    fn windows(&self, purpose: Purpose, round: u32) -> Vec<Vec<Slot>> {
        let series = match purpose {
            Purpose::Verdict => 0,
            Purpose::Explain => 1,
        };
        let order = schedule::order(self.seed, series, round, self.plan.variants.len());
        let slots: Vec<Slot> = order.into_iter().map(|variant| Slot { purpose, round, variant }).collect();
        slots
            .chunks(if self.plan.protocol.together { slots.len() } else { 1 })
            .map(<[Slot]>::to_vec)
            .collect()
    }

    /// The windows of a round that are not done, and whether any is.
    fn windows_to_do(&self, purpose: Purpose, round: u32) -> (Vec<Vec<Slot>>, bool) {
        let is_done = |window: &Vec<Slot>| self.ledger.is_done(window, self.plan.effort.keep_going);
        let (done, to_do): (Vec<_>, Vec<_>) = self.windows(purpose, round).into_iter().partition(is_done);
        (to_do, !done.is_empty())
    }

    fn round(
        &mut self,
        windows: &[Vec<Slot>],
        label: &str,
        rounds: (u32, u32),
    ) -> Result<Result<(), SamplerError>, RunError> {
        for (index, slots) in windows.iter().enumerate() {
            let left = f64::from(rounds.1 - rounds.0) - index as f64 / windows.len() as f64;
            let time_left = self.round_time().map(|time| time.mul_f64(left));
            let doing = self.doing(label, slots);
            (self.show)(&Progress { doing, rounds, time_left });
            for attempt in 1..=ATTEMPTS {
                let made = match self.rig.make(slots, false)? {
                    Ok(made) => made,
                    Err(refused) => return Ok(Err(refused)),
                };
                if self.save(made, attempt == ATTEMPTS)? {
                    break;
                }
            }
        }
        self.pace = self.pace.map(|(began, count)| (began, count + 1));
        Ok(Ok(()))
    }

    /// Commits a window's runs. Gives `false` if it has to be done again.
    fn save(
        &mut self,
        Made { runs: finished, afterwards }: Made,
        is_last_attempt: bool,
    ) -> Result<bool, RunError> {
        let (mut runs, mut warnings, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for one in finished {
            runs.push(one.run);
            warnings.extend(one.warnings);
            errors.extend(one.error);
        }
        let is_spoilt = runs.iter().any(|run| matches!(run.status, Status::Suspended | Status::Invalid));
        let stops =
            if is_spoilt { is_last_attempt } else { !errors.is_empty() && !self.plan.effort.keep_going };
        if is_spoilt || stops {
            for run in runs.iter_mut().filter(|run| run.status == Status::Ok) {
                (run.status, run.detail) =
                    (Status::Void, Some("ran together with a run that did not count".to_owned()));
            }
        }
        let first = self.store.add_runs(&runs)?;
        self.ledger.extend(self.store.runs(0, first)?);
        warnings.iter().try_for_each(|warning| self.store.warn(warning))?;
        match errors.into_iter().next().filter(|_| stops) {
            Some(error) => Err(error),
            None => afterwards.map(|()| !is_spoilt),
        }
    }

    /// Sets up and warms up, before this invocation's first round.
    fn get_ready(&mut self) -> Result<(), RunError> {
        if self.pace.is_some() {
            return Ok(());
        }
        for (index, setup) in distinct(self.plan, |variant| &variant.hooks.setup).into_iter().enumerate() {
            self.announce(setup.map(|_| "setting up".to_owned()));
            self.set_up.push(None);
            self.set_up[index] = self.rig.hook("set-up", setup, &self.rig.variables(index, None))?;
        }
        let warmups = self.plan.protocol.warmup;
        for round in 0..warmups {
            for slots in self.windows(Purpose::Verdict, round) {
                self.announce(Some(self.doing(&format!("warm-up {} of {warmups}", round + 1), &slots)));
                let Made { runs, afterwards } =
                    self.rig.make(&slots, true)?.expect("warm-ups are not sampled");
                let mut failed = runs
                    .into_iter()
                    .filter(|one| matches!(one.run.status, Status::Failed | Status::TimedOut));
                failed
                    .find_map(|one| one.error)
                    .filter(|_| !self.plan.effort.keep_going)
                    .map_or(afterwards, Err)?;
            }
        }
        self.pace = Some((Instant::now(), 0));
        Ok(())
    }

    /// Runs every clean-up whose set-up was begun, even if one fails.
    fn clean_up(&mut self) -> Result<(), RunError> {
        let mut outcome = Ok(());
        for (index, cleanup) in distinct(self.plan, |variant| &variant.hooks.cleanup)
            .into_iter()
            .enumerate()
            .take(self.set_up.len())
        {
            self.announce(cleanup.map(|_| "cleaning up".to_owned()));
            match self.rig.hook("clean-up", cleanup, &self.rig.variables(index, None)) {
                Err(interrupted @ RunError::Interrupted(_)) => return Err(interrupted),
                other => outcome = outcome.and(other.map(drop)),
            }
        }
        self.set_up.clear();
        outcome
    }

    fn round_time(&self) -> Option<Duration> {
        self.pace.and_then(|(began, rounds)| began.elapsed().checked_div(rounds))
    }

    /// How many more rounds the time budget has room for.
    fn rounds_in_budget(&self) -> u32 {
        let (Some(budget), Some((began, _)), Some(each)) =
            (self.plan.effort.budget, self.pace, self.round_time())
        else {
            return u32::MAX;
        };
        budget.saturating_sub(began.elapsed()).div_duration_f64(each) as u32
    }

    fn doing(&self, label: &str, slots: &[Slot]) -> String {
        match slots {
            [slot] => format!("{label}: {}", self.rig.secrets.hide(&self.plan.variants[slot.variant].name)),
            _ => label.to_owned(),
        }
    }

    fn announce(&mut self, doing: Option<String>) {
        if let Some(doing) = doing {
            (self.show)(&Progress { doing, rounds: (0, 0), time_left: None });
        }
    }
}

/// One hook of each variant, but `None` for those that an earlier variant has as well.
fn distinct<'a>(
    plan: &'a Plan,
    hook: impl Fn(&'a crate::experiment::Variant) -> &'a Option<Program>,
) -> Vec<Option<&'a Program>> {
    let all: Vec<Option<&Program>> = plan.variants.iter().map(|variant| hook(variant).as_ref()).collect();
    all.iter()
        .enumerate()
        .map(|(index, program)| program.filter(|_| !all[..index].contains(program)))
        .collect()
}
