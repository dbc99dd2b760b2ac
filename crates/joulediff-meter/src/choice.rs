//! Choosing between the sensors and the estimate.

use std::path::Path;
use std::str::FromStr;

use crate::{Meter, MeterError, PowerModel, Processor, powercap};

type Open = fn(&Path) -> Result<Box<dyn Meter>, MeterError>;

/// Every sensor, best first.
const SENSORS: [(&str, Open); 1] = [(powercap::NAME, powercap::open)];

/// Which source of energy figures is wanted. It parses from `auto`, `estimate` or a sensor's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// The best sensor that works, or else the estimate.
    #[default]
    Automatic,
    /// The estimate, even if there is a sensor.
    Estimate,
    /// This sensor or an error.
    Sensor(String),
}

impl FromStr for Request {
    type Err = MeterError;

    fn from_str(name: &str) -> Result<Self, MeterError> {
        match name {
            "auto" => Ok(Self::Automatic),
            PowerModel::NAME => Ok(Self::Estimate),
            "rapl" => Ok(Self::Sensor(powercap::NAME.to_owned())),
            _ => opener(name).map(|_| Self::Sensor(name.to_owned())),
        }
    }
}

/// Where energy figures come from.
pub enum Source {
    /// A sensor.
    Measured(Box<dyn Meter>),
    /// CPU time and wall time, through a model.
    Estimated(PowerModel),
}

/// The outcome of [`choose`].
#[non_exhaustive]
pub struct Choice {
    /// What was chosen.
    pub source: Source,
    /// The better sources that did not work.
    pub passed_over: Vec<PassedOver>,
}

/// A sensor that was tried and not used.
#[derive(Debug)]
#[non_exhaustive]
pub struct PassedOver {
    /// The sensor's name.
    pub name: &'static str,
    /// The reason, with advice.
    pub error: MeterError,
}

/// Opens what `request` asks for. `sysfs` is where the host's `/sys` is mounted.
pub fn choose(request: &Request, sysfs: &Path) -> Result<Choice, MeterError> {
    let mut passed_over = Vec::new();
    let sensor = match request {
        Request::Estimate => None,
        Request::Sensor(name) => Some(opener(name)?(sysfs)?),
        Request::Automatic => SENSORS.into_iter().find_map(|(name, open)| {
            open(sysfs).map_err(|error| passed_over.push(PassedOver { name, error })).ok()
        }),
    };
    let source = match sensor {
        Some(meter) => Source::Measured(meter),
        None => Source::Estimated(PowerModel::for_processor(&Processor::detect())),
    };
    Ok(Choice { source, passed_over })
}

fn opener(name: &str) -> Result<Open, MeterError> {
    SENSORS.into_iter().find(|(known, _)| *known == name).map(|(_, open)| open).ok_or_else(|| {
        let sensors = SENSORS.map(|(known, _)| known).join(", ");
        MeterError::Unknown { name: name.to_owned(), known: format!("auto, {sensors}, {}", PowerModel::NAME) }
    })
}
