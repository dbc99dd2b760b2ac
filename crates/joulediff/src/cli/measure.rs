//! What every measuring command does with its plan: check it, open the result, run, report.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use joulediff_meter::processor_sensors;
use miette::{Diagnostic, IntoDiagnostic, miette};
use rand::TryRng;

use super::meters::plain_wishes;
use super::options::{Measuring, arguments};
use super::progress::Display;
use super::reporting::{Age, Reporting};
use super::{Ending, output};
use crate::analysis::{AnalysisError, Question};
use crate::bench::Suite;
use crate::experiment::{CpuList, Goal, Plan, Variant};
use crate::interrupt::{Interrupt, Interrupted};
use crate::machine::checkup::{FILTERING, FILTERING_FIX};
use crate::machine::tuning::{Tuned, TuningError};
use crate::machine::{self, Invoker};
use crate::place::host::Host;
use crate::report;
use crate::run::{self, APPORTIONED, Machines, Metering, Rig, RunError, Wanted};
use crate::store::{
    Channel, Design, Header, IfExists, Kind, Machine, State, Status, Store, StoreError, Warning,
};

const RESULTS_DIRECTORY: &str = "joulediff-results";

/// An experiment that has ended, or was interrupted.
pub(super) struct Conducted {
    pub(super) store: Store,
    pub(super) ending: Ending,
    /// Whether the machine's settings could be put back.
    pub(super) restored: Result<(), TuningError>,
}

/// The benchmarks that are a plan's variants, and a check of the main channel to be made before any runs.
type Benchmarks<'a> = (&'a Suite, &'a dyn Fn(&Channel) -> miette::Result<()>);

pub(super) fn run(mut plan: Plan, options: &Measuring, reporting: &Reporting) -> miette::Result<Ending> {
    reporting.check(options.out.as_deref())?;
    options.apply_to(&mut plan);
    plan.effort.goal = reporting.fail_above.map_or(Goal::Verdict, Goal::Gate);
    if reporting.fail_above.is_some() && plan.variants.len() < 2 {
        return Err(AnalysisError::NothingToGate.into());
    }
    if options.dry_run {
        options.sources.meters.wanted(Wanted::Automatic)?;
        let plan = plan.checked(&CpuList::allowed())?;
        let secrets = plan.secrets();
        if reporting.json {
            output::json(&report::plan::document(&plan, &secrets))?
        } else {
            output::print(&report::plan::text(&plan, &secrets))?
        }
        return Ok(Ending::Done);
    }
    let Conducted { store, ending, restored } =
        conduct(plan, options, Interrupt::install().into_diagnostic()?, None)?;
    let analysis = reporting.analyse(&store, Question::default(), Age::New)?;
    if let (Ending::Done, Some(variant)) =
        (&ending, analysis.variants.iter().find(|variant| variant.runs == 0))
    {
        let error = match store
            .runs(0, 0)?
            .iter()
            .find_map(|run| run.fault.as_ref().filter(|_| run.status == Status::Ok))
        {
            Some(fault) => miette!(
                help = "the other meters went on; choose one with `report --channel`",
                "the main channel has no figure for `{}`: {fault}",
                variant.name
            ),
            None => miette!(
                help = "leave out --keep-going to see its output",
                "every run of `{}` failed",
                variant.name
            ),
        };
        if !reporting.json {
            reporting.deliver(analysis, store.path(), Age::New)?;
        }
        return Err(error);
    }
    let reported = reporting.deliver(analysis, store.path(), Age::New)?;
    Ok(restored.map(|()| ending.or(reported))?)
}

/// Tunes the machine, makes the plan's runs, and puts the machine back.
pub(super) fn conduct(
    plan: Plan,
    options: &Measuring,
    interrupt: &'static Interrupt,
    benchmarks: Option<Benchmarks>,
) -> miette::Result<Conducted> {
    let mut wanted = options.sources.meters.wanted(Wanted::Automatic)?;
    // Before the CPUs are counted, since a crash may have left some offline.
    let (sysfs, allowed) = (options.sources.meters.recover()?, CpuList::allowed());
    let plan = plan.checked(&allowed)?;
    plan.effort.trace.iter().try_for_each(|_| crate::trace::check_installed())?;
    let stored = options.resumed().filter(|_| !options.sources.names_channel()).map(|header| header.channels);
    // A sensor that has turned up since, or that only this release can read, is no reason to refuse.
    if wanted == [Wanted::Automatic] && stored.as_ref().is_some_and(|it| it[0].kind == Kind::Estimated) {
        wanted = vec![Wanted::Estimate];
    }
    let tuned = Tuned::apply(&sysfs, &plan.protocol.tuning, plan.pinned_cpus().as_ref())?;
    let user = Invoker::detect().filter(|_| !options.as_root);
    let host = Host {
        directory: plan.directory.clone(),
        sysfs: sysfs.clone(),
        user,
        partition: tuned.partition.clone(),
    };
    let machines = Machines::connect(&plan, &host, interrupt).map_err(|error| match error {
        RunError::Interrupted(interrupted) => interrupted.into(),
        other => without_secrets(&plan, &other),
    })?;
    let wishes = plain_wishes(&wanted, &sysfs).for_plan(&plan, &machines);
    let mut metering = options.sources.open(wishes, &machines.measured_cpus(&plan))?;
    metering.stated_idle_w = plan.protocol.idle_power;
    stored.iter().for_each(|stored| metering.keep_to(stored));
    benchmarks.iter().try_for_each(|(_, fits)| fits(&metering.channels()[0]))?;
    if plan.protocol.tuning.watches_temperature() && metering.conditions.celsius().is_none() {
        return Err(TuningError::lacking("sensor for its processor's temperature").into());
    }
    let state = State {
        sensors: metering.sensors.clone(),
        tuning: tuned.changes.clone(),
        ..machine::state(&sysfs, machine::GLANCE)
    };
    let mut rig = Rig::new(&plan, metering, host, machines, random()?, interrupt)?;
    rig.suite = benchmarks.map(|it| it.0);
    let store = match &options.out {
        Some(path) => Store::claim(path, options.if_exists())?,
        None => claim_new(&plan.name)?,
    };

    let engine = rig.images.engine();
    let machine = machine::describe(
        &allowed,
        State { engine: engine.as_ref().map(|it| it.program.to_owned()), ..state },
    );
    let outcome = begin(&store, &plan, &rig, machine)?.and_then(|seed| {
        let mut display = Display::new();
        run::run(rig, &store, seed, &mut |progress| display.show(progress))
    });
    let restored = tuned.restore();
    restored.as_ref().err().into_iter().for_each(|error| output::say(&format!("Take note: {error}")));
    if let Some(Err(said)) = engine.map(|engine| engine.remove_ours()) {
        output::say(&format!(
            "If any container is left, the next start will remove it. The engine could not now: {said}"
        ));
    }
    // A signal that came while something else was failing is still the reason that we stop.
    let ending = match interrupt.check().map_err(RunError::from).and(outcome) {
        Ok(()) => Ending::Done,
        Err(RunError::Interrupted(Interrupted(signal))) => Ending::Signalled(signal),
        Err(error) => {
            let path = store.path().to_owned();
            store.discard_if_unused();
            if path.exists() {
                output::say(&format!("The runs so far are saved in {}.", path.display()));
            }
            return Err(without_secrets(&plan, &error));
        }
    };
    Ok(Conducted { store, ending, restored })
}

fn without_secrets(plan: &Plan, error: &RunError) -> miette::Report {
    let help = error.help().map(|help| help.to_string()).unwrap_or_default();
    miette!(help = help, "{}", plan.secrets().hide(&error.to_string()))
}

/// Describes the experiment to an empty store, or checks that a used one holds the same. Gives the seed.
/// The outer error leaves the file alone; the inner is from writing to it.
fn begin(store: &Store, plan: &Plan, rig: &Rig, machine: Machine) -> miette::Result<Result<u64, RunError>> {
    let stored = if store.is_empty()? { None } else { Some(store.header()?) };
    // A seed that we choose stays exact in every JSON reader.
    let seed = plan.seed.or(stored.as_ref().and_then(|stored| stored.design.seed)).unwrap_or(random()? >> 32);
    let wanted = header(plan, rig, seed, machine);
    if let Some(stored) = &stored {
        store.check_resumable(stored, &wanted)?;
    }
    let pin =
        || rig.suite.iter().flat_map(|it| it.checksums()).try_for_each(|(what, sum)| store.pin(&what, sum));
    let write = || {
        stored.as_ref().map_or_else(|| store.begin(&wanted), |_| store.upgrade())?;
        pin()?;
        rig.metering
            .warnings
            .iter()
            .chain(&shared_setup(plan))
            .chain(&unbilled(plan, &rig.metering))
            .chain(&filtered(&wanted))
            .chain(rig.suite.iter().flat_map(|suite| &suite.warnings))
            .chain(&short_samples(rig))
            .try_for_each(|warning| store.warn(warning))
    };
    Ok(write().map(|()| seed).map_err(RunError::from))
}

fn header(plan: &Plan, rig: &Rig, seed: u64, machine: Machine) -> Header {
    let Plan { variants, protocol, phases, units, .. } = plan;
    // The same command means something else in another directory.
    let directory = plan.directory.join(".").canonicalize().unwrap_or_default();
    let mut plan = serde_json::to_value(plan).unwrap_or_default();
    plan["directory"] = directory.to_string_lossy().into();
    rig.secrets.hide_in(&mut plan);
    Header {
        plan,
        command: Some(rig.secrets.hide_arguments(&arguments())),
        design: Design {
            seed: Some(seed),
            rounds: protocol.rounds,
            together: protocol.together,
            warmup: protocol.warmup,
            margin: protocol.margin,
            phases: phases.clone(),
            units: units.clone(),
            imported: None,
            above_idle: protocol.above_idle,
            idle_w: protocol.idle_power,
            suite: rig.suite.map(|suite| suite.record.clone()),
        },
        machine,
        variants: variants.iter().map(|variant| rig.secrets.hide(&variant.name)).collect(),
        channels: rig.metering.channels(),
    }
}

/// hyperfine sets up each command just before all its runs. Rounds are interleaved here, so a habit from there
/// would compare one build with itself.
fn shared_setup(plan: &Plan) -> Option<Warning> {
    let [first, second, ..] = plan.variants.as_slice() else { return None };
    (first.work == second.work && first.hooks.prepare == second.hooks.prepare && first.hooks.setup != second.hooks.setup).then(|| {
        Warning::new("setup-overwritten", "Variants differ only in their set-up. All set-ups run before the first round, so the last may have undone the others.")
            .with_help("let each set-up write to a place of its own, or use --prepare")
    })
}

fn short_samples(rig: &Rig) -> Vec<Warning> {
    let time = rig.suite.map(|suite| Duration::from_secs_f64(suite.record.protocol.sample_time_s));
    let slow = time.into_iter().flat_map(|time| rig.metering.too_slow_for("A sample", time, 0));
    slow.map(|it| {
        it.with_help("raise --sample-time; samples that share a reading make the pooled RCIW too narrow")
    })
    .collect()
}

/// A sensor sees the whole package or machine.
fn unbilled(plan: &Plan, metering: &Metering) -> Option<Warning> {
    let shares_far = |it: &Variant| {
        it.members().filter(|member| member.1.ssh().is_some_and(|ssh| Some(ssh) == it.work.ssh())).count() > 1
    };
    let help = match metering.channels().iter().any(|channel| channel.name == APPORTIONED) {
        true => {
            "--channel apportioned gives the service's share by CPU time; or give them the CPUs of another socket"
        }
        false => plan
            .variants
            .iter()
            .any(shares_far)
            .then_some("to leave them out, run them on another machine")?,
    };
    let message = "The sensor cannot tell the measured service from its load and helpers, so their energy is in its figures.";
    metering.sees_everything().then(|| Warning::new("load-included", message).with_help(help))
}

/// It matters only if the processor's own counters are read.
fn filtered(Header { machine, channels, .. }: &Header) -> Option<Warning> {
    let is_read = channels
        .iter()
        .any(|channel| processor_sensors().iter().any(|sensor| sensor.name() == channel.meter));
    (is_read && machine.state.as_ref()?.energy_filtering)
        .then(|| Warning::new("energy-filtering", format!("{FILTERING}.")).with_help(FILTERING_FIX))
}

/// A result named for the time, here if possible and else among the temporary files.
pub(super) fn claim_new(name: &str) -> Result<Store, StoreError> {
    let time = humantime::format_rfc3339_seconds(SystemTime::now())
        .to_string()
        .replace(['-', ':', 'Z'], "")
        .replace('T', "-");
    let claim_in = |directory: PathBuf| {
        let claim = |suffix: String| {
            Store::claim(&directory.join(format!("{name}-{time}{suffix}.db")), IfExists::Refuse)
        };
        let mut attempts =
            std::iter::once(String::new()).chain((2..).map(|copy| format!("-{copy}"))).map(claim);
        attempts
            .find(|attempt| !matches!(attempt, Err(StoreError::Exists(_) | StoreError::InUse(_))))
            .expect("some number is free")
    };
    let fallback =
        std::env::temp_dir().join(format!("{RESULTS_DIRECTORY}-{}", rustix::process::getuid().as_raw()));
    claim_in(RESULTS_DIRECTORY.into()).or_else(|first| claim_in(fallback).map_err(|_| first))
}

pub(super) fn random() -> miette::Result<u64> {
    rand::rngs::SysRng.try_next_u64().map_err(|cause| miette!("the system gave no random number: {cause}"))
}
