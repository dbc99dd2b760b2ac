//! The sensors. To add one, write its `open` in a file here, and list it in [`KINDS`].

mod battery;
mod child;
mod hwmon;
mod ipmi;
mod msr;
#[cfg(feature = "network")]
mod network;
#[cfg(feature = "nvml")]
mod nvml;
mod perf;
mod powercap;
mod program;
mod rapl;
mod wattsup;

use std::path::Path;

pub(crate) use self::hwmon::chips;
use crate::gauge::Assembly;
use crate::{MeterError, SensorRequest};

pub(crate) struct Kind {
    pub(crate) name: &'static str,
    /// What it has to be told, if it is never looked for.
    pub(crate) target: Option<&'static str>,
    pub(crate) open: fn(&SensorRequest, &Path) -> Result<Assembly, MeterError>,
}

pub(crate) const KINDS: &[Kind] = &[
    Kind { name: "powercap", target: None, open: powercap::open },
    Kind { name: "perf", target: None, open: perf::open },
    Kind { name: "msr", target: None, open: msr::open },
    Kind { name: "amd_energy", target: None, open: hwmon::open_amd_energy },
    Kind { name: "hwmon", target: None, open: hwmon::open },
    Kind { name: "battery", target: None, open: battery::open },
    #[cfg(feature = "nvml")]
    Kind { name: "nvml", target: None, open: nvml::open },
    Kind { name: "ipmi", target: None, open: ipmi::open },
    Kind { name: "wattsup", target: Some("/dev/ttyUSB0"), open: wattsup::open },
    #[cfg(feature = "network")]
    Kind { name: "redfish", target: Some("HOST"), open: network::redfish::open },
    #[cfg(feature = "network")]
    Kind { name: "shelly", target: Some("HOST"), open: network::plugs::open_shelly },
    #[cfg(feature = "network")]
    Kind { name: "tasmota", target: Some("HOST"), open: network::plugs::open_tasmota },
    Kind { name: "watts", target: Some("COMMAND"), open: program::open },
    Kind { name: "joules", target: Some("COMMAND"), open: program::open },
];

/// The first so many are ways to the processor's own counters, best first.
pub(crate) const PROCESSOR_KINDS: usize = 4;

pub(crate) fn kind(name: &str) -> Result<&'static Kind, MeterError> {
    let wanted = if name == "rapl" { "powercap" } else { name };
    KINDS.iter().find(|kind| kind.name == wanted).ok_or_else(|| {
        let known: Vec<&str> = KINDS.iter().map(|kind| kind.name).collect();
        MeterError::Unknown {
            name: name.to_owned(),
            known: format!("auto, {}, {}", known.join(", "), crate::PowerModel::NAME),
        }
    })
}
