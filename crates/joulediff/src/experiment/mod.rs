//! The plan: what to run, how often and in which order. Nothing here starts a process.
//!
//! A plan's serialised form is stored with its result and compared on `--resume`. A field added later must
//! therefore be left out while it has its default, or older results could not be resumed.

mod cpus;
pub(crate) mod parameters;
pub(crate) mod schedule;
pub(crate) mod values;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

pub(crate) use self::cpus::CpuList;
use crate::secrets::Secrets;

pub(crate) const MOST_VARIANTS: usize = 1_000;
pub(crate) const MOST_ROUNDS: u32 = 100_000;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Plan {
    /// Names the result file unless the user does.
    #[serde(skip)]
    pub(crate) name: String,
    /// The first is the baseline.
    pub(crate) variants: Vec<Variant>,
    pub(crate) protocol: Protocol,
    /// Unlike the rest, these may change on `--resume`: no interval's validity depends on them.
    #[serde(skip)]
    pub(crate) effort: Effort,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Variant {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) parameters: BTreeMap<String, String>,
    /// What is billed.
    pub(crate) work: Program,
    #[serde(flatten)]
    pub(crate) hooks: Hooks,
}

/// Commands outside the measured window.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Hooks {
    /// Once, before the first round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) setup: Option<Program>,
    /// Before each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prepare: Option<Program>,
    /// After each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) conclude: Option<Program>,
    /// Once, however the experiment ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cleanup: Option<Program>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Program {
    /// As the user wrote it.
    pub(crate) command: String,
    /// The shell and its options; empty if `command` is only split into words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) shell: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cpus: Option<CpuList>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) discard_output: bool,
}

impl Program {
    pub(crate) fn argv(&self) -> Result<Vec<String>, PlanError> {
        let argv = match self.shell.as_slice() {
            [] => {
                shell_words::split(&self.command).map_err(|_| PlanError::OpenQuote(self.command.clone()))?
            }
            shell => [shell, &["-c".to_owned(), self.command.clone()]].concat(),
        };
        if argv.is_empty() || self.command.trim().is_empty() {
            Err(PlanError::EmptyCommand)
        } else {
            Ok(argv)
        }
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
    pub(crate) pause: Duration,
    /// The time between readings.
    #[serde(serialize_with = "values::seconds")]
    pub(crate) interval: Duration,
    /// How long to wait for processes that outlive their command.
    #[serde(serialize_with = "values::seconds")]
    pub(crate) linger: Duration,
    /// Whether a run too short for its meter may be repeated within one window.
    pub(crate) repeat: bool,
    pub(crate) ignore_failure: bool,
    /// Changes smaller than this share do not matter.
    pub(crate) margin: f64,
}

impl Default for Protocol {
    fn default() -> Self {
        Self {
            rounds: None,
            together: false,
            warmup: 0,
            pause: Duration::ZERO,
            interval: Duration::from_millis(100),
            linger: Duration::from_secs(5),
            repeat: true,
            ignore_failure: false,
            margin: 0.01,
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
    pub(crate) timeout: Option<Duration>,
    pub(crate) keep_going: bool,
    pub(crate) explain: Option<Explain>,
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

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum PlanError {
    #[error("a command is empty")]
    #[diagnostic(help("to measure doing nothing, use `true`"))]
    EmptyCommand,
    #[error("a quote is never closed in `{0}`")]
    #[diagnostic(help("without a shell, a command is split into words by the shell's quoting rules"))]
    OpenQuote(String),
    #[error("two variants are called `{0}`")]
    #[diagnostic(help("give each its own name; with parameters, put {{NAME}} in the name"))]
    SameName(String),
    #[error("a variant's name is empty")]
    #[diagnostic(help("give it a name, or leave the name out"))]
    EmptyName,
    #[error("that makes more than {MOST_VARIANTS} variants")]
    #[diagnostic(help("use fewer parameter values, or split the experiment"))]
    TooManyVariants,
    #[error("at least {min} rounds are asked for, and at most {max}")]
    #[diagnostic(help("lower --min-rounds or raise --max-rounds"))]
    RoundLimits { min: u32, max: u32 },
    #[error("CPUs {wanted} are asked for, but only {allowed} are available")]
    #[diagnostic(help("choose among those"))]
    Cpus { wanted: CpuList, allowed: CpuList },
    #[error("cannot read the input file {}: {cause}", path.display())]
    #[diagnostic(help("check the path; a file that a set-up command makes need not exist yet"))]
    Input { path: PathBuf, cause: std::io::Error },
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

    /// Refuses what cannot work, before anything runs, and settles the CPUs of variants that run together.
    pub(crate) fn checked(mut self, allowed: &CpuList) -> Result<Self, PlanError> {
        let (min, max) = self.round_limits();
        if min > max {
            return Err(PlanError::RoundLimits { min, max });
        }
        let mut names = HashSet::new();
        for variant in &mut self.variants {
            if self.protocol.together {
                variant.work.cpus.get_or_insert_with(|| allowed.last());
            }
            for program in variant.programs() {
                program.argv()?;
                if let Some(wanted) = program.cpus.clone().filter(|wanted| !wanted.is_within(allowed)) {
                    return Err(PlanError::Cpus { wanted, allowed: allowed.clone() });
                }
            }
            if variant.name.trim().is_empty() {
                return Err(PlanError::EmptyName);
            }
            if !names.insert(variant.name.clone()) {
                return Err(PlanError::SameName(variant.name.clone()));
            }
            if let (Some(path), None, None) =
                (&variant.work.input, &variant.hooks.setup, &variant.hooks.prepare)
            {
                std::fs::metadata(path).map_err(|cause| PlanError::Input { path: path.clone(), cause })?;
            }
        }
        Ok(self)
    }

    /// The secrets of the environment and of this plan.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::from_environment();
        for variant in &self.variants {
            variant.programs().for_each(|program| secrets.learn_from(&program.command));
        }
        secrets
    }
}

impl Variant {
    fn programs(&self) -> impl Iterator<Item = &Program> {
        let Hooks { setup, prepare, conclude, cleanup } = &self.hooks;
        [setup, prepare, conclude, cleanup].into_iter().flatten().chain([&self.work])
    }
}
