//! Telling whether a table's rows are runs or readings, and making runs of them.

use indexmap::IndexMap;

use crate::import::error::{Flaw, Notes, quoted};
use crate::import::recording::{Measure, Recording};
use crate::import::text::{Moment, SECOND};
use crate::import::track::{self, MOST_JOULES, Point, Quantity, Track};
use crate::store::{Channel, Series};

const SHAPES: &str = "give one row a run with energy_j; or one row a reading, with time_s and either power_w or cumulative \
                      energy_j. Whatever else tells rows apart belongs in variant, run or channel";
/// This many rows under one name are readings, whatever their times.
const SURELY_READINGS: usize = 20;
/// The years 2000 to 2100, as spreadsheets number days.
const DAY_NUMBERS: std::ops::Range<i64> = 36_526 * SECOND..73_051 * SECOND;

/// By variant and name.
pub(super) type Runs = IndexMap<(String, String), Gathering>;

/// A run's rows.
#[derive(Default)]
pub(super) struct Gathering {
    pub(super) recording: Recording,
    pub(super) channels: IndexMap<String, (Channel, Vec<Row>)>,
}

pub(super) struct Row {
    pub(super) time: Option<Moment>,
    pub(super) value: Option<f64>,
    pub(super) line: u64,
}

pub(super) fn recordings(runs: Runs, quantity: Quantity, notes: &mut Notes) -> Result<Vec<Recording>, Flaw> {
    let are_readings = are_readings(&runs, quantity)?;
    let finish =
        |run: Gathering| if are_readings { run.of_readings(quantity, notes) } else { run.of_totals(notes) };
    runs.into_values().map(finish).collect()
}

/// They are if most runs have several that look like a series.
fn are_readings(runs: &Runs, quantity: Quantity) -> Result<bool, Flaw> {
    let all = || runs.iter().flat_map(|(key, run)| run.channels.values().map(move |(_, rows)| (key, rows)));
    let Some(((variant, run), rows)) = all().find(|(_, rows)| rows.len() > 1) else {
        let lone = all().next().filter(|_| quantity == Quantity::Watts);
        let flaw = |line| Flaw::new("each run has one power_w, which gives no energy", SHAPES).at(line);
        return lone.map_or(Ok(false), |(_, rows)| Err(flaw(rows[0].line)));
    };
    if 2 * all().filter(|(_, rows)| is_series(rows, quantity)).count() >= all().count() {
        return Ok(true);
    }
    let problem = format!("run {} of {} is on line {} already", quoted(run), quoted(variant), rows[0].line);
    Err(Flaw::new(problem, SHAPES).at(rows[1].line))
}

/// A few totals under one name, as for several sizes of input, also rise with their times. So a short series has to
/// start from zero or a date, or keep a steady pace.
fn is_series(rows: &[Row], quantity: Quantity) -> bool {
    let mut times: Vec<Moment> = rows.iter().filter_map(|row| row.time).collect();
    times.sort_by_key(|time| time.nanos);
    let [first, second, ..] = times[..] else { return false };
    let pace = second.nanos - first.nanos;
    let is_steady = times.len() > 2
        && times.windows(2).all(|it| (it[1].nanos - it[0].nanos).abs_diff(pace) <= pace as u64 / 50);
    let starts = first.nanos == 0 || first.is_date() || rows[0].value == Some(0.0);
    times.last() != Some(&first)
        && (starts || is_steady || times.len() >= SURELY_READINGS || quantity == Quantity::Watts)
}

impl Gathering {
    fn of_totals(mut self, notes: &mut Notes) -> Result<Recording, Flaw> {
        let run = &mut self.recording.run;
        for (channel, rows) in self.channels.into_values() {
            let Row { time, value, line } = rows[0];
            if time.is_some_and(|time| time.nanos < 0 || time.is_date()) {
                let help = "give the run's length in seconds; when it began goes in a column called started";
                return Err(Flaw::new("time_s is no length of time", help).at(line));
            }
            run.duration_ns = run.duration_ns.or(time.map(|time| time.nanos));
            let outcome = match value {
                Some(joules @ 0.0..=MOST_JOULES) => Ok((joules, Series::default())),
                Some(joules) => {
                    let help =
                        "if its counter wrapped, import the readings, which are unwrapped; or empty the cell";
                    return Err(Flaw::new(format!("no run uses {joules} J"), help).at(line));
                }
                None => Err("the table gives no energy".to_owned()),
            };
            if outcome.is_err() && run.failure.is_none() {
                notes.add("channel-fault", Some(line), "the run has no energy", None);
            }
            self.recording.measures.push(Measure::new(channel, outcome));
        }
        Ok(self.recording)
    }

    fn of_readings(mut self, quantity: Quantity, notes: &mut Notes) -> Result<Recording, Flaw> {
        let (mut tracks, mut has_zone) = (Vec::new(), true);
        for (channel, rows) in self.channels.into_values() {
            let mut points = Vec::with_capacity(rows.len());
            for Row { time, value, line } in rows {
                let Some(value) = value else { continue };
                let time = time.ok_or_else(|| Flaw::new("the reading has no time_s", SHAPES).at(line))?;
                has_zone &= time.has_zone;
                points.push(Point { time: time.nanos, value, line });
            }
            let track = in_order(Track { channel, quantity, points }, notes);
            if let [first, .., last] = track.points[..]
                && DAY_NUMBERS.contains(&first.time)
                && last.time - first.time < SECOND / 10
            {
                let help = "write seconds, or save the column as dates with their seconds";
                return Err(
                    Flaw::new("time_s seems to hold a spreadsheet's day numbers", help).at(first.line)
                );
            }
            tracks.push(track);
        }
        let (span, measures) = track::measure(tracks, notes);
        let dated = Some(Moment { nanos: span.start, has_zone }).filter(|start| start.is_date());
        self.recording.run.duration_ns = Some(span.length);
        Ok(Recording { start: self.recording.start.or(dated), measures, ..self.recording })
    }
}

/// Rows out of order are sorted. But if they go back just once, and sorting would leave a gap or double their times,
/// it is the clock that went back, as at midnight.
fn in_order(mut track: Track, notes: &mut Notes) -> Track {
    let mut as_given = track.points.clone();
    track.points.sort_by_key(|point| point.time);
    let falls: Vec<usize> =
        (1..as_given.len()).filter(|&at| as_given[at].time < as_given[at - 1].time).collect();
    if let [at] = falls[..]
        && as_given.len() > 3
        && !track.is_regular()
    {
        notes.clock_stepped(as_given[at].line);
        let step = as_given[at - 1].time - as_given[at].time;
        as_given[at..].iter_mut().for_each(|point| point.time = point.time.saturating_add(step).min(1 << 62));
        track.points = as_given;
    }
    track
}
