//! What a file is read into, whatever its format.

use crate::store::{Channel, Condition, ImportedRun, Reading, Series, Units};

use super::text::Moment;

#[derive(Default)]
pub(super) struct Contents {
    pub(super) recordings: Vec<Recording>,
    pub(super) units: Units,
}

/// One run.
#[derive(Default)]
pub(super) struct Recording {
    /// Given by a table. Any other run's variant and name come from its file's path.
    pub(super) variant: Option<String>,
    pub(super) round: Option<u32>,
    pub(super) start: Option<Moment>,
    /// Its variant, round, file and start are filled in later.
    pub(super) run: ImportedRun,
    pub(super) measures: Vec<Measure>,
    pub(super) conditions: Vec<Condition>,
}

/// A run's energy on one channel.
pub(super) struct Measure {
    pub(super) channel: Channel,
    /// Exact, where the series is rounded to microjoules. It means nothing if the reading has a fault.
    pub(super) energy_j: f64,
    pub(super) reading: Reading,
}

impl Measure {
    /// From the energy with its series, or from why there is none.
    pub(super) fn new(channel: Channel, outcome: Result<(f64, Series), String>) -> Self {
        let fault = outcome.as_ref().err().cloned();
        let (energy_j, series) = outcome.unwrap_or_default();
        Self { channel, energy_j, reading: Reading { series, fault, idle_w: None } }
    }
}
