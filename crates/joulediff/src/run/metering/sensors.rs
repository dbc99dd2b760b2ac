//! From the `--meter` flags to open sensors.

use joulediff_meter::{
    Extent, Meter, MeterError, PowerModel, SensorRequest, local_sensors, processor_sensors,
};
use miette::Diagnostic;

use super::Wishes;
use crate::run::RunError;
use crate::store::Warning;

/// What one flag asks for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wanted {
    /// The processor's own counters, by the best way that works.
    Automatic,
    /// Those, and every other sensor of this machine that works.
    All,
    Estimate,
    Sensor(Box<SensorRequest>),
}

impl Wanted {
    pub(crate) fn parse(flags: &[String]) -> Result<Vec<Self>, MeterError> {
        let one = |text: &String| match text.as_str() {
            "auto" => Ok(Self::Automatic),
            "all" => Ok(Self::All),
            PowerModel::NAME => Ok(Self::Estimate),
            _ => text.parse().map(Box::new).map(Self::Sensor),
        };
        flags.iter().map(one).collect()
    }
}

/// None at all means the estimate.
#[derive(Default)]
pub(super) struct Opened {
    pub(super) meters: Vec<Box<dyn Meter>>,
    /// Those that were looked for and not used, with the reason.
    pub(super) passed_over: Vec<(String, MeterError)>,
}

pub(super) fn open(wishes: &Wishes) -> Result<Opened, RunError> {
    let named = wishes
        .meters
        .iter()
        .find_map(|it| if let Wanted::Sensor(request) = it { Some(request.name().to_owned()) } else { None });
    let mut opened = Opened::default();
    match (named, wishes.meters.contains(&Wanted::Estimate)) {
        (Some(name), _) if wishes.together => return Err(RunError::TogetherNeedsEstimate(name)),
        (_, true) if wishes.meters.len() > 1 => return Err(RunError::EstimateAmongSensors),
        _ if wishes.together || wishes.calibration.is_some() && wishes.meters == [Wanted::Automatic] => {
            return Ok(opened);
        }
        _ => {}
    }
    let attempt = |request: &SensorRequest| match &wishes.cores {
        Some(cpus) => request.clone().with_cores(cpus).open(wishes.sysfs),
        None => request.open(wishes.sysfs),
    };
    for wanted in wishes.meters {
        match wanted {
            Wanted::Estimate => {}
            Wanted::Sensor(request) => opened.meters.push(attempt(request)?),
            Wanted::Automatic | Wanted::All => opened.add_processor(wishes.cores.is_some(), attempt),
        }
        for request in
            local_sensors().iter().skip(processor_sensors().len()).filter(|_| *wanted == Wanted::All)
        {
            opened.take(request, attempt(request));
        }
    }
    let names: Vec<&str> = opened.meters.iter().map(|meter| &*meter.spec().name).collect();
    match (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
        Some(at) => Err(RunError::SameMeterName(names[at].to_owned())),
        None => Ok(opened),
    }
}

impl Opened {
    /// powercap has no channel for each core, so if those are wanted, a second way may be taken for them.
    fn add_processor(
        &mut self,
        wants_cores: bool,
        attempt: impl Fn(&SensorRequest) -> Result<Box<dyn Meter>, MeterError>,
    ) {
        let has_cores =
            |meter: &dyn Meter| meter.spec().channels.iter().any(|it| matches!(it.extent, Extent::Core(_)));
        let mut ways = processor_sensors().into_iter();
        if ways.any(|request| self.take(&request, attempt(&request)))
            && wants_cores
            && !self.meters.iter().any(|it| has_cores(&**it))
        {
            self.meters.extend(ways.filter_map(|request| attempt(&request).ok()).find(|it| has_cores(&**it)));
        }
    }

    /// Says whether it works.
    fn take(&mut self, request: &SensorRequest, outcome: Result<Box<dyn Meter>, MeterError>) -> bool {
        outcome
            .map(|meter| self.meters.push(meter))
            .map_err(|error| self.passed_over.push((request.name().to_owned(), error)))
            .is_ok()
    }

    /// Most machines lack most sensors, so only the first absence is told, and not how to mend it.
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let news = self
            .passed_over
            .iter()
            .enumerate()
            .filter(|(index, (_, error))| *index == 0 || !error.is_absence());
        let passed_over = news.map(|(_, (name, error))| Warning {
            help: error.help().filter(|_| !error.is_absence()).map(|help| help.to_string()),
            ..Warning::new("meter-passed-over", format!("The meter {name} was passed over: {error}."))
        });
        let notes = self.meters.iter().flat_map(|meter| &meter.spec().notes);
        passed_over.chain(notes.map(|note| Warning::new("channel-left-out", format!("{note}.")))).collect()
    }
}
