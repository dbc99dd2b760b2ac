//! A channel's power with no work, and how well that is known.

use serde::Serialize;

use crate::store::{IdleReading, Kind, Store, StoreError, Warning};
use crate::words::brief;

/// Student's 95% for the ten stretches of one measurement.
const REACH: f64 = 2.26;
/// A change in idle power is told if it is beyond its errors and this share.
const DRIFT: f64 = 0.05;

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct IdlePower {
    pub(crate) power_w: f64,
    /// It holds every measurement with its own 95% interval, since any of them may be what the runs met.
    pub(crate) interval: Option<[f64; 2]>,
    /// `measured`, `stated`, or `modelled` for the estimate.
    pub(crate) source: &'static str,
    pub(crate) before_w: Option<f64>,
    pub(crate) after_w: Option<f64>,
}

impl IdlePower {
    fn exactly(power_w: f64, source: &'static str) -> Self {
        Self { power_w, interval: None, source, before_w: None, after_w: None }
    }

    /// That of a channel of this kind, unless the user has `stated` it.
    pub(crate) fn of(
        store: &Store,
        channel: usize,
        kind: Kind,
        stated: Option<f64>,
    ) -> Result<Option<Self>, StoreError> {
        Ok(match (kind, stated) {
            // Its idle power was taken off before it was shared out.
            (Kind::Apportioned, _) => Some(Self::exactly(0.0, "modelled")),
            (_, Some(watts)) => Some(Self::exactly(watts, "stated")),
            (Kind::Estimated, _) => {
                store.modelled_idle(channel)?.map(|watts| Self::exactly(watts, "modelled"))
            }
            (Kind::Measured, _) => Self::measured(&store.idle(channel)?),
        })
    }

    fn measured(all: &[IdleReading]) -> Option<Self> {
        let (first, last) = (all.first()?, all.last().filter(|_| all.len() > 1));
        let end = |sign: f64, pick: fn(f64, f64) -> f64| {
            all.iter().map(|it| it.power_w + sign * REACH * it.error_w.unwrap_or_default()).reduce(pick)
        };
        let is_bounded = all.len() > 1 || first.error_w.is_some();
        Some(Self {
            power_w: all.iter().map(|it| it.power_w).sum::<f64>() / all.len() as f64,
            interval: end(-1.0, f64::min).zip(end(1.0, f64::max)).filter(|_| is_bounded).map(Into::into),
            source: "measured",
            before_w: Some(first.power_w),
            after_w: last.map(|last| last.power_w),
        })
    }

    pub(super) fn drift(&self) -> Option<Warning> {
        let ((before, after), [low, high]) = (self.before_w.zip(self.after_w)?, self.interval?);
        let apart = (after - before).abs();
        let message = format!(
            "Idle power was {} before the runs and {} after them.",
            brief(before, "W"),
            brief(after, "W")
        );
        (apart > DRIFT * self.power_w && apart > (high - low) / 2.0).then(|| {
            Warning::new("idle-drift", message)
                .with_help("stop other work, or measure it for longer with --idle")
        })
    }
}
