//! From readings over time to energy: counters are unwrapped, and power is integrated.

use super::error::Notes;
use super::recording::Measure;
use crate::store::{Channel, Series};

/// A step this many times the usual one is a gap.
const GAP: i64 = 3;
/// Where 32-bit RAPL counters wrap, in joules, with an energy unit of 2⁻¹⁶ J or 2⁻¹⁴ J. Files do not say which.
const MODULI: [f64; 2] = [65_536.0, 262_144.0];
/// A fall is a wrap if the power that this implies is at most so many times the highest elsewhere in the run.
const WRAP_POWER_FACTOR: f64 = 4.0;
/// No processor or GPU draws more.
pub(super) const MOST_WATTS: f64 = 5_000.0;
/// More would overflow a count of microjoules.
pub(super) const MOST_JOULES: f64 = 9e12;

#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    /// Nanoseconds on any clock.
    pub(super) time: i64,
    pub(super) value: f64,
    pub(super) line: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quantity {
    /// Cumulative joules.
    Energy,
    Watts,
}

/// One channel's readings in one run, in order of time. Several may share a time.
pub(super) struct Track {
    pub(super) channel: Channel,
    pub(super) quantity: Quantity,
    pub(super) points: Vec<Point>,
}

/// From a run's first reading to its last.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: i64,
    pub(super) length: i64,
}

/// A run's span, and its energy on each channel.
pub(super) fn measure(tracks: Vec<Track>, notes: &mut Notes) -> (Span, Vec<Measure>) {
    let start = tracks.iter().filter_map(|it| it.points.first()).map(|it| it.time).min().unwrap_or_default();
    let end = tracks.iter().filter_map(|it| it.points.last()).map(|it| it.time).max().unwrap_or_default();
    let span = Span { start, length: end - start };
    let mut gaps_told = Vec::new();
    let measure = |track: Track| {
        let usual = track.usual_step();
        // Channels that are read together have the same gaps.
        if let Some((line, what)) = track.gaps(usual).filter(|(_, what)| !gaps_told.contains(what)) {
            notes.add("gap", Some(line), &what, None);
            gaps_told.push(what);
        }
        let outcome = track.energy(span, usual).map_err(|(line, why)| {
            let name = &track.channel.name;
            notes.add(
                "channel-fault",
                line,
                &format!("`{name}` {why}, so the run has no energy on it"),
                None,
            );
            format!("`{name}` {why}")
        });
        Measure::new(track.channel, outcome)
    };
    (span, tracks.into_iter().map(measure).collect())
}

impl Track {
    fn steps(&self) -> impl Iterator<Item = (&Point, &Point)> {
        self.points.iter().zip(self.points.iter().skip(1))
    }

    /// The median time between readings, or zero.
    pub(super) fn usual_step(&self) -> i64 {
        let mut steps: Vec<i64> =
            self.steps().map(|(a, b)| b.time - a.time).filter(|&step| step > 0).collect();
        let middle = steps.len() / 2;
        if steps.is_empty() { 0 } else { *steps.select_nth_unstable(middle).1 }
    }

    /// Whether its readings have no gaps, and times of their own.
    pub(super) fn is_regular(&self) -> bool {
        self.gaps(self.usual_step()).is_none() && self.steps().all(|(a, b)| a.time < b.time)
    }

    /// A counter's step that no machine could make, and that is not merely in another unit like the rest.
    fn leap(&self, usual: i64) -> Option<(&Point, f64)> {
        let least = MOST_WATTS * usual as f64 / 1e9;
        let large = self
            .steps()
            .filter(|(a, b)| b.value - a.value > least)
            .map(|(a, b)| (b, power(a, b, 0.0, usual)));
        let (point, watts) = large.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 > MOST_WATTS)?;
        let far_below = self
            .steps()
            .filter(|(a, b)| (f64::MIN_POSITIVE..watts / 100.0).contains(&power(a, b, 0.0, usual)));
        (2 * far_below.count() > self.points.len()).then_some((point, watts))
    }

    /// The line after the longest gap, and what to say of it.
    fn gaps(&self, usual: i64) -> Option<(u64, String)> {
        let gaps = || self.steps().filter(|(a, b)| b.time - a.time >= usual.saturating_mul(GAP).max(1));
        let (before, after) = gaps().max_by_key(|(a, b)| b.time - a.time)?;
        let [gap, usual] =
            [after.time - before.time, usual].map(|it| joulediff_meter::with_prefix(it as f64 / 1e9, "s"));
        let others = match gaps().count() {
            1 => String::new(),
            count => format!(", the longest of {count}"),
        };
        let effect = match self.quantity {
            Quantity::Energy => "The energy in it is counted, but not when it was used",
            Quantity::Watts => "The power in it is interpolated",
        };
        Some((
            after.line,
            format!("there is a gap of {gap} before this reading{others}, where {usual} is usual. {effect}"),
        ))
    }

    /// The total and the series; or else a line, and what is wrong there.
    fn energy(&self, span: Span, usual: i64) -> Result<(f64, Series), (Option<u64>, String)> {
        let [first, .., last] = &self.points[..] else {
            return Err((
                self.points.first().map(|only| only.line),
                "has fewer than two readings".to_owned(),
            ));
        };
        if span.length - (last.time - first.time) > usual.saturating_mul(GAP) {
            return Err((Some(last.line), "has readings for only part of the run".to_owned()));
        }
        let shared = || self.steps().filter(|(a, b)| a.time == b.time);
        if self.quantity == Quantity::Watts && 4 * shared().count() > self.points.len().max(4) {
            let why = "has several readings at one time, from too coarse a clock or from sensors that lack a channel each";
            return Err((shared().next().map(|step| step.1.line), why.to_owned()));
        }
        let (mut total, mut wrapped, mut highest) = (0.0, 0.0, None);
        let mut points = Vec::with_capacity(self.points.len());
        points.push((first.time - span.start, 0));
        for (before, point) in self.steps() {
            let fault = |why: String| (Some(point.line), why);
            total = match self.quantity {
                Quantity::Watts if before.value.min(point.value) < 0.0 => {
                    return Err(fault("has a power below zero".to_owned()));
                }
                Quantity::Watts => {
                    total + before.value.midpoint(point.value) * (point.time - before.time) as f64 / 1e9
                }
                Quantity::Energy => {
                    if point.value < before.value {
                        let highest = *highest.get_or_insert_with(|| self.highest_power(usual));
                        let why = || {
                            let [from, to] = [before, point].map(|it| (it.value * 1e6).round() / 1e6);
                            format!(
                                "has to be cumulative, and falls from {from} to {to}, which no wrap explains"
                            )
                        };
                        wrapped += modulus(before, point, usual, highest).ok_or_else(|| fault(why()))?;
                    }
                    point.value - first.value + wrapped
                }
            };
            if total > MOST_JOULES {
                return Err(fault(format!("passes {MOST_JOULES:e} J")));
            }
            // The first two readings often share a time. The first has to stay, or their difference would be lost.
            if point.time > first.time {
                points.push((point.time - span.start, (total * 1e6 + 0.5) as i64));
            }
        }
        match self.leap(usual).filter(|_| self.quantity == Quantity::Energy) {
            Some((point, watts)) => {
                Err((Some(point.line), format!("leaps as if drawing {}", joulediff_meter::Watts(watts))))
            }
            None => Ok((total, points.into_iter().collect())),
        }
    }

    /// Of the steps in which a counter rose or stood.
    fn highest_power(&self, usual: i64) -> Option<f64> {
        let rises = self.steps().filter(|(a, b)| b.value >= a.value && b.time - a.time >= usual / 2);
        rises.map(|(a, b)| power(a, b, 0.0, usual)).reduce(f64::max)
    }
}

/// A very short step is not divided by, since its times are mostly rounding.
fn power(before: &Point, after: &Point, wrap: f64, usual: i64) -> f64 {
    (after.value + wrap - before.value) / ((after.time - before.time).max(usual).max(1) as f64 / 1e9)
}

/// Where a counter that fell has wrapped, if it has.
fn modulus(before: &Point, after: &Point, usual: i64, highest: Option<f64>) -> Option<f64> {
    let modulus = MODULI.into_iter().find(|&modulus| before.value <= modulus)?;
    let limit = highest.map_or(MOST_WATTS, |highest| (WRAP_POWER_FACTOR * highest).max(10.0));
    (after.value >= 0.0 && power(before, after, modulus, usual) <= limit).then_some(modulus)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Kind;
    use proptest::prelude::*;

    /// From tenths of a second and values, which start on line 2.
    fn measured(
        quantity: Quantity,
        readings: impl IntoIterator<Item = (i64, f64)>,
    ) -> (Measure, Vec<String>) {
        let channel =
            Channel { meter: String::new(), name: "c".into(), kind: Kind::Measured, covers: String::new() };
        let point = |(line, (tenths, value))| Point { time: tenths * 100_000_000, value, line };
        let mut notes = Notes::new("f".into());
        let track = Track { channel, quantity, points: (2..).zip(readings).map(point).collect() };
        (
            measure(vec![track], &mut notes).1.remove(0),
            notes.warnings.into_iter().map(|it| it.message).collect(),
        )
    }

    #[test]
    fn a_counter_that_was_reset_gives_no_energy() {
        let (measure, notes) = measured(Quantity::Energy, (0..).zip([60_000.0, 60_002.0, 1.0, 3.0]));
        assert!(measure.reading.fault.is_some());
        assert!(
            notes[0].starts_with("f, line 4: `c` has to be cumulative, and falls from 60002 to 1"),
            "{notes:?}"
        );
    }

    #[test]
    fn power_is_integrated_over_a_gap_with_a_warning() {
        let (measure, notes) =
            measured(Quantity::Watts, [(0, 10.0), (1, 10.0), (2, 10.0), (12, 20.0), (13, 20.0)]);
        assert_eq!(measure.energy_j, 19.0);
        assert!(notes[0].starts_with("f, line 5: there is a gap of 1.00 s"), "{notes:?}");
    }

    proptest! {
        #[test]
        fn wraps_and_shared_times_lose_no_energy(
            steps in prop::collection::vec((0..2i64, 10..20u32), 3..60),
            (modulus, left) in (prop::sample::select(&MODULI[..]), 1..300u32),
        ) {
            let (mut time, mut total) = (0, modulus - f64::from(left));
            let readings = steps.iter().chain(&[(1, 10), (1, 10)]).map(|&(tenths, joules)| {
                (time, total) = (time + tenths, total + f64::from(joules));
                (time, total % modulus)
            });
            let (measure, _) = measured(Quantity::Energy, readings);
            let want = f64::from(steps[1..].iter().map(|step| step.1).sum::<u32>() + 20);
            prop_assert_eq!((measure.energy_j, measure.reading.series.between(0, i64::MAX)), (want, want * 1e6));
        }
    }
}
