//! What a result holds about the machine around its runs. Like the records, these types are the stored format's own.

use serde::{Deserialize, Serialize};

use super::Series;

/// The names of conditions.
pub(crate) const CELSIUS: &str = "temperature_c";
pub(crate) const MEGAHERTZ: &str = "frequency_mhz";
/// How many CPUs were busy with anything, by an imported file.
pub(crate) const BUSY_CPUS: &str = "busy_cpus";

/// The name for the share of the time that one CPU was.
pub(crate) fn busy_cpu(cpu: u32) -> String {
    format!("busy_cpu_{cpu}")
}

/// Something other than energy that was followed through a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Condition {
    pub(crate) name: String,
    pub(crate) mean: f64,
    /// Its values in thousandths; they are not cumulative.
    pub(crate) series: Series,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct IdleReading {
    pub(crate) power_w: f64,
    pub(crate) error_w: Option<f64>,
}

/// The machine as an experiment began, once tuned. `None` is what it does not say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub(crate) sensors: Vec<SensorState>,
    pub(crate) governors: Vec<String>,
    pub(crate) turbo: Option<bool>,
    pub(crate) smt: Option<bool>,
    /// Shares of all CPUs' time.
    pub(crate) background_load: Option<f64>,
    pub(crate) steal: Option<f64>,
    pub(crate) on_battery: Option<bool>,
    pub(crate) temperature_c: Option<f64>,
    pub(crate) perf_event_paranoid: Option<i32>,
    pub(crate) energy_filtering: bool,
    /// The container engine, if one was used.
    pub(crate) engine: Option<String>,
    /// What we changed, as `FILE = VALUE`.
    pub(crate) tuning: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SensorState {
    pub(crate) name: String,
    /// Why it cannot be used.
    pub(crate) problem: Option<String>,
}
