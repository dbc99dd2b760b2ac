//! The plan: what to run, how often and in which order. Nothing here starts a process.
//!
//! A plan's serialised form is stored with its result and compared on `--resume`. A field added later must
//! therefore be left out while it has its default, or older results could not be resumed.

mod check;
mod cpus;
mod far;
pub(crate) mod file;
pub(crate) mod forecast;
pub(crate) mod parameters;
mod preset;
mod program;
mod revisions;
mod rounds;
pub(crate) mod schedule;
mod settings;
mod tuning;
pub(crate) mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

pub(crate) use self::check::PlanError;
pub(crate) use self::cpus::CpuList;
pub(crate) use self::far::{Accelerator, Far, Guest, Ssh};
pub(crate) use self::preset::Preset;
pub(crate) use self::program::{CommandLine, ComposeService, Container, ImageSource, Program, Ready, Site};
pub(crate) use self::revisions::{Revision, UNCOMMITTED};
pub(crate) use self::rounds::RoundList;
pub(crate) use self::settings::{EngineKind, Settings};
pub(crate) use self::tuning::Tuning;
use self::values::Pattern;
use crate::secrets::Secrets;
use crate::store::{Phasing, Stream, Sweep, Units};

pub(crate) const MOST_VARIANTS: usize = 1_000;
pub(crate) const MOST_ROUNDS: u32 = 100_000;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Plan {
    /// Names the result file unless the user does, and the cache.
    #[serde(skip)]
    pub(crate) name: String,
    /// What relative paths start from; empty for the current directory.
    #[serde(skip)]
    pub(crate) directory: PathBuf,
    #[serde(skip)]
    pub(crate) seed: Option<u64>,
    #[serde(skip)]
    pub(crate) engine: Option<EngineKind>,
    /// Whether `{host}` is a placeholder. In an experiment that knows of no other machine it is the command's own text.
    #[serde(skip)]
    pub(crate) names_hosts: bool,
    /// Those that every variant is still to be made for; see [`Plan::at`].
    #[serde(skip)]
    pub(crate) revisions: Vec<String>,
    #[serde(skip)]
    pub(crate) sweep: Option<Sweep>,
    /// The first is the baseline.
    pub(crate) variants: Vec<Variant>,
    pub(crate) protocol: Protocol,
    /// With phases, output is stamped and kept.
    pub(crate) phases: Option<Phasing>,
    pub(crate) units: Units,
    /// Unlike the rest, these may change on `--resume`: no interval's validity depends on them.
    #[serde(skip)]
    pub(crate) effort: Effort,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Variant {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) parameters: BTreeMap<String, String>,
    /// With one, the work and the hooks run in its worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<Revision>,
    /// What is billed.
    pub(crate) work: Program,
    /// If there is one, `work` is a service, and the window is this program's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) load: Option<Program>,
    /// Services that are started first, in this order, and not billed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) helpers: Vec<Helper>,
    /// How much work one run does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) amount: Option<Figure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) score: Option<Figure>,
    #[serde(flatten)]
    pub(crate) hooks: Hooks,
    /// The same variant at the size for traced runs, if there is one.
    #[serde(skip)]
    pub(crate) smaller: Option<Box<Variant>>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Helper {
    pub(crate) name: String,
    pub(crate) program: Program,
}

/// A program's part in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role<'a> {
    Helper(&'a str),
    Measured,
    Load,
}

impl std::fmt::Display for Role<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Helper(name) => write!(f, "helper {name}"),
            Self::Measured => f.write_str("measured"),
            Self::Load => f.write_str("load"),
        }
    }
}

/// A number about a run.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Figure {
    Stated(f64),
    /// The first group of each match in the output of the load, or of the command if there is none.
    Printed {
        pattern: Pattern,
        combine: Combine,
    },
}

impl Figure {
    pub(crate) fn is_printed(&self) -> bool {
        matches!(self, Self::Printed { .. })
    }
}

/// What to make of several matches.
#[derive(Clone, Copy, Debug, Default, Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Combine {
    #[default]
    Last,
    Sum,
    Mean,
}

/// Commands outside the measured window. They run on the host.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Hooks {
    /// Once for each revision, before all else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) build: Option<Program>,
    /// Once, before the first round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) setup: Option<Program>,
    /// Before each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prepare: Option<Program>,
    /// In each run, once the services are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) populate: Option<Program>,
    /// After each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) conclude: Option<Program>,
    /// Once, however the experiment ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cleanup: Option<Program>,
}

impl Hooks {
    /// Those that there are, with their names.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&'static str, &Program)> {
        let Self { build, setup, prepare, populate, conclude, cleanup } = self;
        let all = [
            ("build", build),
            ("setup", setup),
            ("prepare", prepare),
            ("populate", populate),
            ("conclude", conclude),
            ("cleanup", cleanup),
        ];
        all.into_iter().filter_map(|(name, program)| Some((name, program.as_ref()?)))
    }
}

/// How each round is run.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Protocol {
    /// Exactly this many; otherwise the experiment stops when the answer is known.
    pub(crate) rounds: Option<u32>,
    pub(crate) together: bool,
    pub(crate) warmup: u32,
    #[serde(serialize_with = "values::seconds")]
    pub(crate) cpu_warmup: Duration,
    #[serde(serialize_with = "values::seconds")]
    pub(crate) pause: Duration,
    /// See [`Plan::interval`].
    #[serde(skip)]
    pub(crate) interval: Option<Duration>,
    /// How long to wait for processes that outlive their command.
    #[serde(serialize_with = "values::seconds")]
    pub(crate) linger: Duration,
    /// Whether a run too short for its meter may be repeated within one window.
    pub(crate) repeat: bool,
    pub(crate) ignore_failure: bool,
    pub(crate) measure_startup: bool,
    pub(crate) measure_shutdown: bool,
    /// Changes smaller than this share do not matter.
    pub(crate) margin: f64,
    /// Whether the verdict is on the energy above idle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) above_idle: bool,
    /// The main channel's idle watts, in place of measuring them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idle_power: Option<f64>,
    #[serde(skip_serializing_if = "Tuning::is_none")]
    pub(crate) tuning: Tuning,
}

impl Default for Protocol {
    fn default() -> Self {
        Self {
            rounds: None,
            together: false,
            warmup: 0,
            cpu_warmup: Duration::ZERO,
            pause: Duration::ZERO,
            interval: None,
            linger: Duration::from_secs(5),
            repeat: true,
            ignore_failure: false,
            measure_startup: false,
            measure_shutdown: false,
            margin: 0.01,
            above_idle: false,
            idle_power: None,
            tuning: Tuning::default(),
        }
    }
}

/// How far to go.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effort {
    pub(crate) min_rounds: Option<u32>,
    pub(crate) max_rounds: Option<u32>,
    pub(crate) budget: Option<Duration>,
    /// The wanted half-width of the interval, as a share.
    pub(crate) precision: Option<f64>,
    pub(crate) goal: Goal,
    /// Set if only these of the rounds are made here.
    pub(crate) part: Option<RoundList>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) keep_going: bool,
    pub(crate) explain: Option<Explain>,
    pub(crate) prove: Option<Prove>,
    pub(crate) trace: Option<Tracing>,
    /// How long another machine may be silent before it counts as cut off.
    pub(crate) link_timeout: Option<Duration>,
    /// How long to measure idle power for, before and after; otherwise what the meter needs.
    pub(crate) idle: Option<Duration>,
    /// The user's guess at one run's length, for planning.
    pub(crate) run_time: Option<Duration>,
}

/// What an open number of rounds has to settle.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Goal {
    #[default]
    Verdict,
    /// Whether any variant is above this limit. If one is, the difference is explained unasked.
    Gate(f64),
    /// Whether the second variant is above the margin, with this chance of error.
    Regression(f64),
    /// Which of the first two variants the third goes with, with this chance of error.
    End(f64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Explain {
    /// Exactly this many; otherwise a few, and more while the leading function may be noise.
    pub(crate) rounds: Option<u32>,
    pub(crate) rate: u32,
}

impl Default for Explain {
    fn default() -> Self {
        Self { rounds: None, rate: joulediff_profile::Options::default().rate }
    }
}

impl Explain {
    /// The fewest and the most rounds to sample.
    pub(crate) fn round_limits(self) -> (u32, u32) {
        self.rounds.map_or((5, 15), |rounds| (rounds, rounds))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Prove {
    pub(crate) rounds: u32,
    /// The user's replacement, in place of ours.
    pub(crate) library: Option<String>,
}

impl Default for Prove {
    fn default() -> Self {
        Self { rounds: 6, library: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tracing {
    /// In bytes, for each recording.
    pub(crate) limit: u64,
    /// A folder to keep the recordings in.
    pub(crate) keep: Option<String>,
}

impl Default for Tracing {
    fn default() -> Self {
        Self { limit: 1 << 30, keep: None }
    }
}

impl Plan {
    /// The fewest and the most rounds that the verdict may rest on.
    pub(crate) fn round_limits(&self) -> (u32, u32) {
        if let Some(rounds) = self.protocol.rounds {
            return (rounds, rounds);
        }
        let Effort { min_rounds, max_rounds, budget, .. } = self.effort;
        let min = min_rounds.unwrap_or(max_rounds.map_or(5, |max| max.min(5)));
        (min, max_rounds.unwrap_or(if budget.is_some() { MOST_ROUNDS } else { min.max(50) }))
    }

    /// Whether this round is to be made here. What follows the rounds, such as sampling, goes with the first.
    pub(crate) fn includes(&self, round: u32) -> bool {
        self.effort.part.as_ref().is_none_or(|part| part.0.contains(&round))
    }

    /// Whether nothing has been said of how many rounds to make.
    pub(crate) fn has_default_rounds(&self) -> bool {
        let Effort { min_rounds, max_rounds, budget, precision, .. } = self.effort;
        self.protocol.rounds.or(min_rounds).or(max_rounds).is_none()
            && budget.is_none()
            && precision.is_none()
    }

    pub(crate) fn fix_rounds(&mut self, rounds: u32) {
        let effort = &mut self.effort;
        (effort.min_rounds, effort.max_rounds, effort.budget, effort.precision) = (None, None, None, None);
        self.protocol.rounds = Some(rounds);
    }

    /// The time between readings. Phases are cut from them, and so need them closer.
    pub(crate) fn interval(&self) -> Duration {
        self.protocol.interval.unwrap_or(Duration::from_millis(if self.phases.is_some() { 25 } else { 100 }))
    }

    /// Whether markers of phases are looked for in this output.
    pub(crate) fn marks_phases(&self, stream: Stream) -> bool {
        self.phases
            .as_ref()
            .is_some_and(|phasing| phasing.parts.is_none() && phasing.from.is_none_or(|from| from == stream))
    }

    /// How many CPUs' idle power the estimate charges: the most that any variant may use. It is the same for all,
    /// since pinning a variant switches no CPU off.
    pub(crate) fn idle_cpus(&self, allowed: &CpuList) -> usize {
        self.variants
            .iter()
            .map(|variant| variant.work.cpus.as_ref().unwrap_or(allowed).count())
            .max()
            .unwrap_or(1)
    }

    /// All the CPUs that variants are pinned to, if every one is.
    pub(crate) fn pinned_cpus(&self) -> Option<CpuList> {
        self.variants.iter().map(|variant| variant.work.cpus.clone()).reduce(|a, b| Some(a?.with(&b?)))?
    }

    /// On this machine.
    pub(crate) fn uses_containers(&self) -> bool {
        let mut programs = self.variants.iter().flat_map(Variant::members);
        programs.any(|(_, program)| !program.site.is_host() && program.far.is_none())
    }

    /// The machines that the measured programs run on, each once; `None` is this one.
    pub(crate) fn measured_machines(&self) -> Vec<Option<&Ssh>> {
        let all: indexmap::IndexSet<_> = self.variants.iter().map(|variant| variant.work.ssh()).collect();
        all.into_iter().collect()
    }

    /// The form in which it is kept, and compared with a later one.
    pub(crate) fn stored(&self) -> serde_json::Value {
        let mut plan = serde_json::to_value(self).unwrap_or_default();
        // The same command means something else in another directory.
        plan["directory"] =
            self.directory.join(".").canonicalize().unwrap_or_default().to_string_lossy().into();
        self.secrets().hide_in(&mut plan);
        plan
    }

    /// The secrets of the environment and of this plan.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::from_environment();
        let all = self.variants.iter().flat_map(|variant| [variant, variant.traced()]);
        for program in all.flat_map(Variant::programs) {
            secrets.learn_from(&program.text());
            program
                .guest()
                .and_then(|it| it.prepare.as_ref())
                .into_iter()
                .for_each(|it| secrets.learn_from(it));
            program.env.iter().for_each(|(name, value)| secrets.learn_variable(name, value));
            if let Some(ImageSource::Built { build_args, .. }) = program.site.image() {
                build_args.iter().for_each(|(name, value)| secrets.learn_variable(name, value));
            }
        }
        self.variants
            .iter()
            .flat_map(|variant| &variant.parameters)
            .for_each(|(name, value)| secrets.learn_variable(name, value));
        secrets
    }
}

impl Variant {
    /// What a traced run runs.
    pub(crate) fn traced(&self) -> &Self {
        self.smaller.as_deref().unwrap_or(self)
    }

    /// The programs of a run, in the order that they start.
    pub(crate) fn members(&self) -> impl Iterator<Item = (Role<'_>, &Program)> {
        let helpers = self.helpers.iter().map(|helper| (Role::Helper(&helper.name), &helper.program));
        helpers.chain([(Role::Measured, &self.work)]).chain(self.load.iter().map(|load| (Role::Load, load)))
    }

    /// Those, and the hooks and readiness checks.
    fn programs(&self) -> impl Iterator<Item = &Program> {
        let checks = self.members().filter_map(|(_, program)| program.ready.as_ref()?.command.as_deref());
        self.members()
            .map(|(_, program)| program)
            .chain(checks)
            .chain(self.hooks.all().map(|(_, program)| program))
    }
}
