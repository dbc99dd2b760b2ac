//! The experiment's source of energy figures, and its readings during a window.

use std::path::Path;
use std::time::Duration;

use joulediff_meter::{MeterError, PassedOver, PowerModel, Request, Source, Timestamp, choose};
use miette::Diagnostic;

use super::RunError;
use crate::interrupt::Interrupt;
use crate::store::{Channel, Kind, Reading, Series, Warning};

/// Lets what ran before die down, and then is long enough for a sensor to resolve.
const IDLE_SETTLING: Duration = Duration::from_millis(500);
const IDLE_WINDOW: Duration = Duration::from_secs(1);

pub(crate) struct Metering {
    source: Source,
    together: bool,
    /// Why a better source was not used, and what this one leaves out.
    pub(crate) warnings: Vec<Warning>,
    /// A sensor's channels in the present window, on the monotonic clock.
    recording: Vec<Reading>,
}

impl Metering {
    pub(crate) fn choose(request: &Request, sysfs: &Path, together: bool) -> Result<Self, RunError> {
        let request = match request {
            Request::Sensor(name) if together => return Err(RunError::TogetherNeedsEstimate(name.clone())),
            _ if together => &Request::Estimate,
            other => other,
        };
        let choice = choose(request, sysfs)?;
        let mut warnings: Vec<Warning> = choice.passed_over.iter().map(passed_over).collect();
        let mut recording = Vec::new();
        if let Source::Measured(meter) = &choice.source {
            warnings.extend(
                meter.spec().notes.iter().map(|note| Warning::new("channel-left-out", format!("{note}."))),
            );
            recording.resize(meter.spec().channels.len(), Reading::default());
        }
        Ok(Self { source: choice.source, together, warnings, recording })
    }

    pub(crate) fn channels(&self) -> Vec<Channel> {
        let channel = |meter: &str, kind, name: &str, covers| Channel {
            meter: meter.to_owned(),
            name: name.to_owned(),
            kind,
            covers,
        };
        match &self.source {
            Source::Measured(meter) => {
                let spec = meter.spec();
                spec.channels
                    .iter()
                    .map(|it| channel(&spec.name, Kind::Measured, &it.name, it.covers.clone()))
                    .collect()
            }
            Source::Estimated(PowerModel { family, idle, full, .. }) => {
                let figures = format!("at {idle} idle and {full} busy for a CPU of {family}");
                let total = ("total", format!("CPU time and wall time, {figures}"));
                let above_idle = ("above-idle", format!("CPU time alone, {figures}"));
                let all = [total, above_idle]
                    .map(|(name, covers)| channel(PowerModel::NAME, Kind::Estimated, name, covers));
                self.applicable(all)
            }
        }
    }

    /// Variants that run together share the wall time, so none has a total of its own.
    fn applicable<T>(&self, [total, above_idle]: [T; 2]) -> Vec<T> {
        if self.together { vec![above_idle] } else { vec![total, above_idle] }
    }

    pub(crate) fn is_sensor(&self) -> bool {
        matches!(self.source, Source::Measured(_))
    }

    /// The shortest window that the source resolves. CPU time is exact, so the estimate has none.
    pub(super) fn min_window(&self) -> Duration {
        match &self.source {
            Source::Measured(meter) => meter.spec().min_window,
            Source::Estimated(_) => Duration::ZERO,
        }
    }

    /// `wanted`, or less if a counter could wrap unseen in that time.
    pub(super) fn interval(&self, wanted: Duration) -> Duration {
        match &self.source {
            Source::Measured(meter) => wanted.min(meter.spec().max_gap),
            Source::Estimated(_) => wanted,
        }
    }

    pub(super) fn open_window(&mut self) {
        if let Source::Measured(meter) = &mut self.source {
            meter.restart();
        }
        self.recording.iter_mut().for_each(|channel| (channel.series, channel.fault) = Default::default());
        self.read();
    }

    pub(super) fn read(&mut self) {
        let Source::Measured(meter) = &mut self.source else { return };
        let before = Timestamp::now().0;
        let values = meter.read();
        let at = before.midpoint(Timestamp::now().0) as i64;
        for (channel, value) in self.recording.iter_mut().zip(values) {
            match value {
                Ok(energy) => channel.series.push(at, energy.0 as i64),
                Err(fault) => channel.fault = Some(fault.to_string()),
            }
        }
    }

    /// Every channel's readings for a run that began at `start`, and used `cpu`. The estimate charges `cpus` CPUs' idle power.
    pub(super) fn readings(&self, start: Timestamp, cpu: &Series, cpus: usize) -> Vec<Reading> {
        let Source::Estimated(model) = &self.source else {
            let from_start = |series: &Series| {
                series.points().iter().map(|&(at, total)| (at - start.0 as i64, total)).collect()
            };
            return self
                .recording
                .iter()
                .map(|it| Reading { series: from_start(&it.series), ..it.clone() })
                .collect();
        };
        self.applicable([cpus, 0].map(|idle_cpus| {
            let nanos = |count: i64| Duration::from_nanos(count.unsigned_abs());
            let estimate = |&(at, used): &(i64, i64)| {
                (at, (model.total(nanos(used), nanos(at), idle_cpus).0 * 1e6).ceil() as i64)
            };
            let series = cpu.points().iter().map(estimate).collect();
            Reading { series, fault: None, idle_w: Some(model.idle.0 * idle_cpus as f64) }
        }))
    }

    /// Finds a sensor's power with no work, for the readings from now on.
    pub(super) fn measure_idle(&mut self, interrupt: &Interrupt) -> Result<(), RunError> {
        if !self.is_sensor() {
            return Ok(());
        }
        interrupt.sleep(IDLE_SETTLING)?;
        self.open_window();
        let began = Timestamp::now();
        while Timestamp::now().since(began) < IDLE_WINDOW {
            interrupt.sleep(self.interval(IDLE_WINDOW / 10))?;
            self.read();
        }
        for channel in &mut self.recording {
            channel.idle_w = match (channel.series.points(), &channel.fault) {
                ([first, .., last], None) => {
                    Some((last.1 - first.1) as f64 * 1e3 / (last.0 - first.0) as f64)
                }
                _ => None,
            };
        }
        Ok(())
    }
}

fn passed_over(PassedOver { name, error, .. }: &PassedOver) -> Warning {
    let warning = Warning::new("meter-passed-over", format!("The meter {name} was passed over: {error}."));
    // Most machines without a sensor cannot have one, and would be told how to get it after every run.
    match error.help().filter(|_| !matches!(error, MeterError::Absent { .. })) {
        Some(help) => warning.with_help(help),
        None => warning,
    }
}
