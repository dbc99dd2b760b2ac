//! What `doctor` finds, and what it advises. Serialised, a [`Checkup`] is its JSON.

use std::path::Path;
use std::time::Duration;

use joulediff_meter::{
    Meter, MeterError, PowerModel, Processor, SensorRequest, Source, local_sensors, processor_sensors,
};
use miette::Diagnostic;
use serde::Serialize;

use super::baseline::{self, Baseline};
use super::{Invoker, state};
use crate::interrupt::Interrupt;
use crate::place::container::Engine;
use crate::store::{SensorState, State};
use crate::words::{listed, percent};

const WATCH: Duration = Duration::from_secs(1);
const BUSY: f64 = 0.05;
const STOLEN: f64 = 0.01;
const HOT: f64 = 80.0;
pub(crate) const FILTERING: &str =
    "This Intel processor adds noise to its energy counters, as it does with SGX on";
pub(crate) const FILTERING_FIX: &str = "turn SGX off in the firmware, or make the runs longer";

#[derive(Debug, Serialize)]
pub(crate) struct Checkup {
    pub(crate) format: u32,
    pub(crate) sensors: Vec<Finding>,
    pub(crate) checks: Vec<Finding>,
    pub(crate) state: State,
    /// The meter that an experiment would use.
    pub(crate) meter: String,
    pub(crate) baseline: Option<Baseline>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) name: String,
    pub(crate) status: Status,
    pub(crate) text: String,
    pub(crate) fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Ok,
    Absent,
    Problem,
}

impl Finding {
    /// With a fix, it is a problem.
    fn new(name: &str, text: impl Into<String>, fix: Option<&str>) -> Self {
        let status = if fix.is_some() { Status::Problem } else { Status::Ok };
        Self { name: name.to_owned(), status, text: text.into(), fix: fix.map(str::to_owned) }
    }

    fn of_error(name: &str, error: &dyn Diagnostic, status: Status) -> Self {
        Self {
            name: name.to_owned(),
            status,
            text: error.to_string(),
            fix: error.help().map(|help| help.to_string()),
        }
    }

    /// For something that the kernel may not tell.
    fn if_known<T>(
        name: &str,
        value: Option<T>,
        judge: impl FnOnce(T) -> (String, Option<&'static str>),
    ) -> Self {
        match value.map(judge) {
            Some((text, fix)) => Self::new(name, text, fix),
            None => Self { status: Status::Absent, ..Self::new(name, "this machine does not say", None) },
        }
    }
}

/// `named` are the sensors that the user asked for, of which the first would be used.
pub(crate) fn examine(sysfs: &Path, named: &[SensorRequest], interrupt: &'static Interrupt) -> Checkup {
    let mut state = state(sysfs, WATCH);
    let local = local_sensors().into_iter().filter(|local| named.iter().all(|it| it.name() != local.name()));
    let (mut sensors, mut chosen) = (Vec::new(), None);
    for request in named.iter().cloned().chain(local) {
        let outcome = request.clone().with_cores(&[]).open(sysfs);
        state.sensors.push(SensorState {
            name: request.name().to_owned(),
            problem: outcome.as_ref().err().map(MeterError::to_string),
        });
        sensors.push(match &outcome {
            Ok(meter) => Finding::new(request.name(), describe(&**meter), None),
            Err(error) => Finding::of_error(
                request.name(),
                error,
                if error.is_absence() { Status::Absent } else { Status::Problem },
            ),
        });
        if outcome.is_ok() && (named.contains(&request) || processor_sensors().contains(&request)) {
            chosen.get_or_insert(request);
        }
    }
    let mut checks = vec![sampling(&state), containers(interrupt)];
    checks.extend(of_state(&state));
    checks.extend(Invoker::detect().map(|user| {
        Finding::new("sudo", format!("commands run as user {}, unless there is --as-root", user.uid), None)
    }));

    let meter = chosen.as_ref().map_or(PowerModel::NAME, SensorRequest::name).to_owned();
    let estimate = || Ok(Source::Estimated(PowerModel::for_processor(&Processor::detect())));
    let baseline = chosen
        .map_or_else(estimate, |request| request.open(sysfs).map(Source::Measured))
        .and_then(|source| match source {
            Source::Measured(slow) if slow.spec().min_window > baseline::LONGEST_WINDOW => Ok(None),
            source => baseline::measure(source),
        });
    checks.extend(baseline.as_ref().err().map(|error| Finding::of_error("baseline", error, Status::Problem)));
    Checkup {
        format: crate::analysis::model::JSON_FORMAT,
        sensors,
        checks,
        state,
        meter,
        baseline: baseline.ok().flatten(),
    }
}

fn describe(meter: &dyn Meter) -> String {
    let spec = meter.spec();
    let names = listed(spec.channels.iter().map(|channel| channel.name.clone()));
    let notes: String = spec.notes.iter().map(|note| format!(". {note}")).collect();
    format!("{}; resolves runs of {:.1?}; channels {names}{notes}", spec.channels[0].covers, spec.min_window)
}

fn sampling(state: &State) -> Finding {
    match joulediff_profile::Sampler::attach(&[std::process::id()], &Default::default())
        .map(|sampler| sampler.finish())
    {
        Ok(profile) if profile.includes_kernel => Finding::new("sampling", "--explain works", None),
        Ok(_) => {
            let text = format!(
                "--explain works, but not in the kernel, as perf_event_paranoid is {}",
                state.perf_event_paranoid.unwrap_or(2)
            );
            Finding::new(
                "sampling",
                text,
                Some(
                    "put kernel.perf_event_paranoid=1 in /etc/sysctl.d/60-perf.conf, and run `sudo sysctl --system`",
                ),
            )
        }
        Err(error) => Finding::of_error("sampling", &error, Status::Problem),
    }
}

fn containers(interrupt: &'static Interrupt) -> Finding {
    match Engine::connect(None, interrupt) {
        Ok(engine) => Finding::new("containers", format!("{} answers", engine.program), None),
        Err(error @ crate::place::PlaceError::NoEngine(_)) => {
            Finding::of_error("containers", &error, Status::Absent)
        }
        Err(error) => Finding::of_error("containers", &error, Status::Problem),
    }
}

fn of_state(state: &State) -> Vec<Finding> {
    let on = |is_on: bool, fix| (if is_on { "on" } else { "off" }.to_owned(), is_on.then_some(fix));
    let governors = Some(&state.governors).filter(|governors| !governors.is_empty());
    let is_fixed = |governor: &String| ["performance", "userspace"].contains(&&**governor);
    let mut findings = vec![
        Finding::if_known("governor", governors, |all| {
            (
                all.join(", "),
                (!all.iter().all(is_fixed))
                    .then_some("the clock follows the load; --frequency or --governor performance holds it"),
            )
        }),
        Finding::if_known("turbo", state.turbo, |it| {
            on(it, "the clock follows the temperature; --no-turbo turns it off for an experiment")
        }),
        Finding::if_known("SMT", state.smt, |it| {
            on(it, "a core's other thread shares its energy; --cpus with --siblings-off stops it")
        }),
        Finding::if_known("background load", state.background_load, |share| {
            (
                format!("{} of the CPUs", percent(share)),
                (share > BUSY).then_some("stop other work, which a sensor bills too; or use --together"),
            )
        }),
        Finding::if_known("steal time", state.steal, |share| {
            (
                percent(share),
                (share > STOLEN)
                    .then_some("other guests of this host take CPU time; --together cancels most of that"),
            )
        }),
        Finding::if_known("battery", state.on_battery, |it| {
            (
                if it { "running on it" } else { "plugged in" }.to_owned(),
                it.then_some("plug in, unless the battery is the meter: firmware limits power on it"),
            )
        }),
        Finding::if_known("temperature", state.temperature_c, |celsius| {
            (
                format!("{celsius:.0} °C"),
                (celsius > HOT).then_some("it may throttle; --cool-until-steady waits before each run"),
            )
        }),
    ];
    findings.extend(
        state.energy_filtering.then(|| Finding::new("energy filtering", FILTERING, Some(FILTERING_FIX))),
    );
    findings
}
