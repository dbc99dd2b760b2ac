//! The command line. Only this module prints, and only it knows the exit statuses.

mod bench;
mod calibrate;
mod compare;
mod demo;
mod doctor;
mod export;
mod footprint;
mod import;
mod init;
mod measure;
mod meters;
mod options;
mod output;
mod progress;
mod reporting;
mod single;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use miette::miette;

use self::options::{Measuring, Phases};
use self::reporting::{Age, Reporting};
use crate::analysis::{Question, gate};
use crate::bench::nop;
use crate::experiment::file;
use crate::experiment::values::Power;
use crate::interrupt::Interrupted;
use crate::place::far::agent;
use crate::place::host::keeper;
use crate::store::Store;

const GATE_FAILED: u8 = 1;
const ERROR: u8 = 2;
const UNDECIDED: u8 = 3;
/// Plus the signal's number, as in a shell.
const SIGNALLED: u8 = 128;

/// Tells which variant of some software uses more energy, by how much, and why.
#[derive(Parser)]
#[command(name = "joulediff", version, max_term_width = 110, after_help = "New here? Try `joulediff demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sort text under two locales, and explain why one uses more energy
    Demo(Box<Demo>),
    /// Compare the energy of shell commands; the first is the baseline
    Compare(Box<compare::Compare>),
    /// Run an experiment file: services, containers, matrices and phases
    Run(Box<Run>),
    /// Measure the Criterion benchmarks of Cargo projects, and tell how stable each is, and why
    Bench(Box<bench::Bench>),
    /// Write a commented experiment file to start from
    Init {
        /// The file to write
        #[arg(default_value = "experiment.toml")]
        path: PathBuf,
    },
    /// Print the JSON schema of experiment files
    Schema,
    /// Measure one run of a command, or a running process or container, on every channel
    Measure(Box<single::Measure>),
    /// Find this machine's sensors, and what would make it fitter to measure on
    Doctor(Box<doctor::Doctor>),
    /// Fit the estimate to a real meter, for use on like machines that have none
    Calibrate(Box<calibrate::Calibrate>),
    /// Analyse what other tools recorded: EnergiBridge, docker-energy, perf stat, or any table
    Import(Box<import::Import>),
    /// Sum up a recording of uftrace, or add it to a result
    Trace(Box<trace::Trace>),
    /// Write a stand-alone C benchmark of a traced function, as an experiment
    Reproduce(Box<trace::Reproduce>),
    /// Show a stored result again, or write it as HTML, Markdown or LaTeX
    Report(Box<Report>),
    /// Write a result as tidy CSV, EnergiBridge files or folded stacks
    Export(Box<export::Export>),
}

#[derive(Args)]
struct Demo {
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Args)]
struct Run {
    /// The experiment file, or a folder that holds an experiment.toml
    experiment: PathBuf,
    /// Run it at one of the sizes that it lists, such as paper
    #[arg(long, value_name = "NAME")]
    size: Option<String>,
    /// Give one of its [parameters] another value
    #[arg(long, value_name = "NAME=VALUE", value_parser = options::assignment)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Args)]
struct Report {
    /// The file that a measuring command or import wrote
    result: PathBuf,
    /// Compare against this variant instead of the first
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// Use this channel of the meter instead of its main one
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// Give the verdict on the energy above idle
    #[arg(long)]
    above_idle: bool,
    /// Give it on the total, even if the experiment's was above idle
    #[arg(long, conflicts_with = "above_idle")]
    total: bool,
    /// Take this for the channel's idle power
    #[arg(long, value_name = "WATTS")]
    idle_power: Option<Power>,
    #[command(flatten)]
    phases: Phases,
    #[command(flatten)]
    judging: bench::Judging,
    #[command(flatten)]
    reporting: Reporting,
}

/// How a command ended, if not in an error.
enum Ending {
    Done,
    /// It has said itself what went wrong.
    Failed,
    Gated(gate::Status),
    Signalled(i32),
}

impl Ending {
    /// Of measuring and then reporting, the first that has anything to tell.
    fn or(self, later: Self) -> Self {
        if matches!(self, Self::Done) { later } else { self }
    }
}

pub(crate) fn main() -> ExitCode {
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(keeper::ARGUMENT) => {
            return keeper::main().map_or(ExitCode::from(ERROR), |()| ExitCode::SUCCESS);
        }
        Some(agent::ARGUMENT) => return agent::main().map_or(ExitCode::from(ERROR), |()| ExitCode::SUCCESS),
        Some(nop::ARGUMENT) => {
            let told = nop::main().ok().and_then(|calls| output::print(&format!("{calls}\n")).ok());
            return told.map_or(ExitCode::from(ERROR), |()| ExitCode::SUCCESS);
        }
        _ => {}
    }
    let mut definition = Cli::command();
    let given = definition.get_matches_mut();
    let (as_json, ending) = match Cli::from_arg_matches(&given).unwrap_or_else(|error| error.exit()).command {
        Command::Bench(bench) => {
            let own = definition.find_subcommand("bench").zip(given.subcommand_matches("bench"));
            let (definition, given) = own.expect("this is the command that was given");
            (bench.reporting.json, bench.run(definition, given))
        }
        Command::Demo(demo) => (demo.reporting.json, demo::run(&demo.measuring, &demo.reporting)),
        Command::Compare(compare) => (compare.reporting.json, compare.run()),
        Command::Run(run) => (run.reporting.json, run.run()),
        Command::Init { path } => (false, init::run(&path)),
        Command::Schema => (false, output::json(&file::schema()).map(|()| Ending::Done)),
        Command::Measure(measure) => (measure.json, measure.run()),
        Command::Doctor(doctor) => (doctor.json, doctor.run()),
        Command::Calibrate(calibrate) => (calibrate.json, calibrate.run()),
        Command::Import(import) => (import.reporting.json, import.run()),
        Command::Trace(trace) => (trace.reporting.json, trace.run()),
        Command::Reproduce(reproduce) => (false, reproduce.run()),
        Command::Report(report) => (report.reporting.json, report.run()),
        Command::Export(export) => (false, export.run()),
    };
    match ending {
        Ok(Ending::Done | Ending::Gated(gate::Status::Pass)) => ExitCode::SUCCESS,
        Ok(Ending::Gated(gate::Status::Fail)) => ExitCode::from(GATE_FAILED),
        Ok(Ending::Gated(gate::Status::Undecided)) => ExitCode::from(UNDECIDED),
        Ok(Ending::Failed) => ExitCode::from(ERROR),
        Ok(Ending::Signalled(signal)) => ExitCode::from(SIGNALLED + signal as u8),
        Err(error) => {
            if let Some(Interrupted(signal)) = error.downcast_ref() {
                return ExitCode::from(SIGNALLED + *signal as u8);
            }
            output::error(&*error, as_json);
            ExitCode::from(ERROR)
        }
    }
}

impl Run {
    fn run(&self) -> miette::Result<Ending> {
        let choice = file::Choice { size: self.size.clone(), parameters: self.set.clone() };
        measure::run(file::read(&self.experiment, &choice)?, &self.measuring, &self.reporting)
    }
}

impl Report {
    fn run(self) -> miette::Result<Ending> {
        self.reporting.check(Some(&self.result))?;
        let store = Store::open(&self.result)?;
        let design = store.header()?.design;
        let phases = Some(self.phases.over(design.phases));
        let question = Question {
            baseline: self.baseline,
            channel: self.channel,
            phases,
            above_idle: (self.above_idle || self.total).then_some(self.above_idle),
            idle_w: self.idle_power.map(|it| it.0),
            ..Question::default()
        };
        if design.suite.is_some() || self.judging.is_asked() {
            if question.baseline.is_some()
                || question.phases != Some(None)
                || self.reporting.asks_for_footprint()
            {
                let help = "compare benchmarks with --against RESULT";
                design.suite.map_or(Ok(()), |_| {
                    Err(miette!(help = help, "benchmarks have no baseline, phases or footprint"))
                })?;
            }
            return self
                .judging
                .report(&store, question, &self.reporting, Age::Stored);
        }
        self.reporting.report(&store, question, Age::Stored)
    }
}
