//! The flags that commands share. Where hyperfine has a flag of the same meaning, its name works too.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};

use crate::experiment::{CpuList, Explain, MOST_ROUNDS, Plan, values};
use crate::store::IfExists;

fn rounds() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=i64::from(MOST_ROUNDS))
}

#[derive(Args)]
pub(super) struct Measuring {
    /// Run exactly N rounds, instead of stopping when the answer is known. A round runs each variant once
    #[arg(short = 'r', long, visible_alias = "runs", value_name = "N", value_parser = rounds(), help_heading = "Rounds",
          conflicts_with_all = ["min_rounds", "max_rounds", "time_budget", "precision"])]
    rounds: Option<u32>,
    /// Run at least N rounds [default: 5]
    #[arg(short = 'm', long, visible_alias = "min-runs", value_name = "N", value_parser = rounds(), help_heading = "Rounds")]
    min_rounds: Option<u32>,
    /// Run at most N rounds [default: 50, or no limit with --time-budget]
    #[arg(short = 'M', long, visible_alias = "max-runs", value_name = "N", value_parser = rounds(), help_heading = "Rounds")]
    max_rounds: Option<u32>,
    /// Start no round that would end later than this, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = values::positive_duration, help_heading = "Rounds")]
    time_budget: Option<Duration>,
    /// Go on until each change is known to within this many percentage points
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, help_heading = "Rounds")]
    precision: Option<f64>,
    /// Call a change smaller than this the same [default: 1]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, help_heading = "Rounds")]
    margin: Option<f64>,
    /// Run N rounds first that do not count
    #[arg(short = 'w', long, value_name = "N", value_parser = value_parser!(u32).range(..=i64::from(MOST_ROUNDS)), help_heading = "Rounds")]
    warmup: Option<u32>,
    /// Wait this long before each run
    #[arg(long, value_name = "TIME", value_parser = values::duration, help_heading = "Rounds")]
    pause: Option<Duration>,
    /// Fix the shuffled order of the rounds [default: random]
    #[arg(long, value_name = "N", help_heading = "Rounds")]
    pub(super) seed: Option<u64>,
    /// Run the variants at the same time on the same CPUs, which cancels a shared machine's noise. Uses the estimate
    #[arg(long, help_heading = "Rounds")]
    together: bool,

    /// Pin the measured work to these CPUs, such as 2 or 0-3,8 [default: all; with --together, one]
    #[arg(long, value_name = "LIST", help_heading = "Each run")]
    cpus: Option<CpuList>,
    /// End a run that takes longer than this, and record it as timed out
    #[arg(long, value_name = "TIME", value_parser = values::positive_duration, help_heading = "Each run")]
    timeout: Option<Duration>,
    /// Wait this long for processes that outlive the command, and then end them [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = values::duration, help_heading = "Each run")]
    linger: Option<Duration>,
    /// Count runs that exit with a status other than 0
    #[arg(short = 'i', long, help_heading = "Each run")]
    ignore_failure: bool,
    /// After a failed or timed-out run, leave it out and carry on
    #[arg(long, help_heading = "Each run")]
    keep_going: bool,
    /// Never repeat a short command within one window
    #[arg(long, help_heading = "Each run")]
    no_repeat: bool,

    /// Find the functions behind the difference, by sampling a few extra rounds
    #[arg(long, help_heading = "Explaining")]
    explain: bool,
    /// Sample exactly N rounds; implies --explain [default: 5, and up to 15 while noise hides the cause]
    #[arg(long, value_name = "N", value_parser = rounds(), help_heading = "Explaining")]
    explain_rounds: Option<u32>,
    /// Take this many samples per second of CPU time; implies --explain [default: 997]
    #[arg(long, value_name = "HZ", value_parser = value_parser!(u32).range(1..=10_000), help_heading = "Explaining")]
    sample_rate: Option<u32>,

    /// Insist on this meter: powercap or estimate. auto takes the best that works
    #[arg(long, value_name = "SPEC", default_value = "auto", help_heading = "Meter")]
    pub(super) meter: String,
    /// Where the host's /sys is mounted, as in a container
    #[arg(long, value_name = "DIR", default_value = "/sys", help_heading = "Meter")]
    pub(super) sysfs: PathBuf,
    /// The time between readings [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = values::interval, help_heading = "Meter")]
    interval: Option<Duration>,

    /// Save the result in this file [default: a new one in joulediff-results/]
    #[arg(short = 'o', long, value_name = "RESULT", help_heading = "Result")]
    pub(super) out: Option<PathBuf>,
    /// Continue the experiment in --out, or begin it if there is none
    #[arg(long, requires = "out", help_heading = "Result")]
    resume: bool,
    /// Replace the file named by --out
    #[arg(long, requires = "out", conflicts_with = "resume", help_heading = "Result")]
    overwrite: bool,
}

#[derive(Args, Clone, Copy)]
pub(super) struct Reporting {
    /// Print one JSON document on standard output, and nothing else there
    #[arg(long, help_heading = "Result")]
    pub(super) json: bool,
}

impl Measuring {
    /// Lets the flags that were given override `plan`.
    pub(super) fn apply_to(&self, plan: &mut Plan) {
        let Plan { protocol, effort, variants, .. } = plan;
        if self.rounds.is_some() {
            (effort.min_rounds, effort.max_rounds, effort.budget, effort.precision) =
                (None, None, None, None);
            protocol.rounds = self.rounds;
        } else if self.min_rounds.or(self.max_rounds).is_some()
            || self.time_budget.is_some()
            || self.precision.is_some()
        {
            protocol.rounds = None;
        }
        effort.min_rounds = self.min_rounds.or(effort.min_rounds);
        effort.max_rounds = self.max_rounds.or(effort.max_rounds);
        effort.budget = self.time_budget.or(effort.budget);
        effort.precision = self.precision.or(effort.precision);
        effort.timeout = self.timeout.or(effort.timeout);
        effort.keep_going |= self.keep_going;
        if self.explain || self.explain_rounds.or(self.sample_rate).is_some() {
            let Explain { rounds, rate } = effort.explain.unwrap_or_default();
            effort.explain = Some(Explain {
                rounds: self.explain_rounds.or(rounds),
                rate: self.sample_rate.unwrap_or(rate),
            });
        }

        protocol.margin = self.margin.unwrap_or(protocol.margin);
        protocol.warmup = self.warmup.unwrap_or(protocol.warmup);
        protocol.pause = self.pause.unwrap_or(protocol.pause);
        protocol.linger = self.linger.unwrap_or(protocol.linger);
        protocol.interval = self.interval.unwrap_or(protocol.interval);
        protocol.together |= self.together;
        protocol.ignore_failure |= self.ignore_failure;
        protocol.repeat &= !self.no_repeat;
        if self.cpus.is_some() {
            variants.iter_mut().for_each(|variant| variant.work.cpus.clone_from(&self.cpus));
        }
    }

    pub(super) fn if_exists(&self) -> IfExists {
        match (self.resume, self.overwrite) {
            (true, _) => IfExists::Resume,
            (_, true) => IfExists::Overwrite,
            _ => IfExists::Refuse,
        }
    }
}
