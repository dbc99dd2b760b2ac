//! The tuning that an experiment asks for.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Tuning {
    pub(crate) governor: Option<String>,
    pub(crate) frequency_khz: Option<u64>,
    pub(crate) no_turbo: bool,
    /// Whether the work has its CPUs to itself.
    pub(crate) exclusive: bool,
    pub(crate) siblings_off: bool,
    pub(crate) warm_until_steady: bool,
    pub(crate) cool_until_steady: bool,
    #[serde(skip)]
    pub(super) steady_for: Option<Duration>,
}

impl Tuning {
    pub(crate) fn is_none(&self) -> bool {
        !self.changes_settings() && !self.watches_temperature()
    }

    pub(crate) fn changes_settings(&self) -> bool {
        self.governor.is_some()
            || self.frequency_khz.is_some()
            || self.no_turbo
            || self.exclusive
            || self.siblings_off
    }

    pub(crate) fn watches_temperature(&self) -> bool {
        self.warm_until_steady || self.cool_until_steady
    }

    /// How long the temperature has to hold.
    pub(crate) fn steady_for(&self) -> Duration {
        self.steady_for.unwrap_or(Duration::from_secs(10))
    }
}
