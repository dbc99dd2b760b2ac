//! The output of `perf stat -x SEP`, with `-I` or without. It has no header, and its fields are
//!
//! ```text
//! [seconds] [CPU0 | S0, count of CPUs] value, Joules, event, ...
//! ```
//!
//! A value is for its own interval. Nothing is quoted, so a decimal comma may split a number in two.

use std::io::BufRead;

use indexmap::IndexMap;

use super::sheet::Heading;
use crate::import::error::{Flaw, Notes, quoted};
use crate::import::recording::{Contents, Measure, Recording};
use crate::import::text::{Dates, Moment, Rows, SECOND};
use crate::import::track::{self, MOST_JOULES, Point, Quantity, Track};
use crate::store::{Channel, ImportedRun, Kind, Series};

const STARTED: &str = "# started on";

pub(super) fn recognises(heading: &Heading) -> bool {
    let is_event = |it: &[String]| it[0] == "joules" && it[1].contains("energy_");
    heading.separator != b' ' && heading.keys.get(1..).is_some_and(|rest| rest.windows(2).any(is_event))
}

/// What one line says.
struct Count {
    /// `None` for a total.
    time: Option<i64>,
    /// The CPU or socket, or nothing.
    part: String,
    event: String,
    /// `None` if it was not counted.
    joules: Option<f64>,
    line: u64,
}

#[derive(Default)]
struct Gathering {
    start: Option<Moment>,
    counts: Vec<Count>,
    /// From the event `duration_time`.
    duration_ns: Option<i64>,
}

pub(super) fn read(mut rows: Rows<impl BufRead>, notes: &mut Notes) -> Result<Contents, Flaw> {
    let (mut runs, mut usual_width, mut skipped) = (vec![Gathering::default()], 0, Vec::new());
    while rows.advance()? {
        let cells: Vec<String> = (0..rows.width()).map(|column| rows.text(column).into_owned()).collect();
        if let Some(date) = cells[0].strip_prefix(STARTED) {
            runs.push(Gathering { start: Dates(None).read(date).ok().flatten(), ..Gathering::default() });
            continue;
        }
        let unit = cells.iter().position(|cell| cell.eq_ignore_ascii_case("joules")).filter(|&unit| unit > 0);
        let is_short = unit.map_or(cells.len() < usual_width, |unit| cells.len() < unit + 3);
        if rows.is_open_ended && is_short && cells[0].starts_with(|it: char| it.is_ascii_digit()) {
            notes.cut_off(rows.line);
            continue;
        }
        let run = runs.last_mut().expect("there is always a run");
        if let [nanos, unit, event, ..] = &cells[..]
            && unit == "ns"
            && event.starts_with("duration_time")
        {
            run.duration_ns = nanos.parse().ok().filter(|&nanos| nanos > 0);
        }
        if unit.is_none() && cells.iter().any(|cell| cell.contains("/energy-")) {
            skipped.push(rows.line);
        }
        let Some(unit) = unit.filter(|&unit| cells[0] != "summary" && unit + 1 < cells.len()) else {
            continue;
        };
        usual_width = unit + 3;
        let count = count(&cells[..unit], &cells[unit + 1..], rows.line)?;
        // Runs that were appended to one file without their first lines each start their clock anew.
        let starts_anew = match count.time {
            Some(time) => run.counts.last().and_then(|last| last.time).is_some_and(|last| time < last),
            None => run
                .counts
                .iter()
                .any(|it| it.time.is_none() && it.event == count.event && it.part == count.part),
        };
        match starts_anew {
            true => runs.push(Gathering { counts: vec![count], ..Gathering::default() }),
            false => run.counts.push(count),
        }
    }
    notes.skipped(&skipped);
    let recordings =
        runs.into_iter().filter(|run| !run.counts.is_empty()).map(|run| run.finish(notes)).collect();
    Ok(Contents { recordings, ..Contents::default() })
}

/// From the fields before the unit, and those after it.
fn count(mut before: &[String], after: &[String], line: u64) -> Result<Count, Flaw> {
    let are_digits =
        |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_digit());
    let number = |fields: &[String]| {
        let text = fields.join(".").replace(',', ".");
        let value = text.parse().ok().filter(|value| (0.0..=MOST_JOULES).contains(value));
        value.ok_or_else(|| {
            Flaw::new(format!("{} is not a count", quoted(&text)), "correct or remove the line").at(line)
        })
    };
    let fields_of_time = match before {
        [first, ..] if !first.starts_with(|it: char| it.is_ascii_digit()) => 0,
        [whole, fraction, _, ..] if !whole.contains(['.', ',']) && are_digits(fraction, 9) => 2,
        [whole, fraction] if !whole.contains(['.', ',']) && are_digits(fraction, 2) => 0,
        [_, _, ..] => 1,
        _ => 0,
    };
    let time =
        before.split_off(..fields_of_time).filter(|fields| !fields.is_empty()).map(number).transpose()?;
    let fields_of_part = match before {
        [cpu, _, ..] if cpu.starts_with("CPU") => 1,
        [group, _, _, ..] if group.starts_with(char::is_alphabetic) => 2,
        _ => 0,
    };
    let part = before.split_off(..fields_of_part).and_then(<[String]>::first).cloned().unwrap_or_default();
    // An event's terms lie between slashes, and may be separated by commas.
    let closed = |end: &usize| after[..*end].concat().matches('/').count() % 2 == 0;
    let event = after[..(1..=after.len().min(32)).find(closed).unwrap_or(1)].join(",");
    let joules = if before[0].starts_with("<not") { None } else { Some(number(before)?) };
    let time = time.and_then(|seconds| Moment::of_count(seconds, SECOND)).map(|moment| moment.nanos);
    Ok(Count { time, part, event, joules, line })
}

impl Gathering {
    fn finish(mut self, notes: &mut Notes) -> Recording {
        let has_intervals = self.counts.iter().any(|count| count.time.is_some());
        self.counts.retain(|count| count.time.is_some() == has_intervals);
        let sizes: Vec<usize> = self.counts.chunk_by(|a, b| a.time == b.time).map(<[Count]>::len).collect();
        if let [.., before, last] = sizes[..]
            && last < before
        {
            let rest = self.counts.split_off(self.counts.len() - last);
            notes.add(
                "cut-off",
                Some(rest[0].line),
                "the last interval lacks some of its lines, and is left out",
                None,
            );
        }
        let has_parts = self.counts.iter().any(|count| count.part != self.counts[0].part);

        // Each event is a channel, summed over its sockets or CPUs; and each of those is one too.
        let mut channels: IndexMap<(&str, &str), Vec<&Count>> = IndexMap::new();
        for count in &self.counts {
            for part in
                std::iter::once("").chain(Some(&*count.part).filter(|part| has_parts && !part.is_empty()))
            {
                let counts = channels.entry((&count.event, part)).or_default();
                // An event that was asked for twice is counted twice.
                if !counts.iter().rev().take_while(|it| it.time == count.time).any(|it| it.part == count.part)
                {
                    counts.push(count);
                }
            }
        }
        let (mut tracks, mut measures) = (Vec::new(), Vec::new());
        for ((event, part), counts) in channels {
            let channel = channel(event, part);
            if let Some(missed) = counts.iter().find(|count| count.joules.is_none()) {
                let why = format!("`{}` was not counted", channel.name);
                notes.add(
                    "channel-fault",
                    Some(missed.line),
                    &format!("{why}, so the run has no energy on it"),
                    None,
                );
                measures.push(Measure::new(channel, Err(why)));
                continue;
            }
            let mut points = vec![Point { time: 0, value: 0.0, line: counts[0].line }];
            for interval in counts.chunk_by(|a, b| a.time == b.time) {
                let value =
                    points[points.len() - 1].value + interval.iter().filter_map(|it| it.joules).sum::<f64>();
                points.push(Point {
                    time: interval[0].time.unwrap_or_default(),
                    value,
                    line: interval[0].line,
                });
            }
            match has_intervals {
                true => tracks.push(Track { channel, quantity: Quantity::Energy, points }),
                false => measures.push(Measure::new(channel, Ok((points[1].value, Series::default())))),
            }
        }
        let (span, mut tracked) = track::measure(tracks, notes);
        tracked.append(&mut measures);
        let duration_ns = if has_intervals { Some(span.length) } else { self.duration_ns };
        let run = ImportedRun { duration_ns, ..ImportedRun::default() };
        Recording { start: self.start, run, measures: tracked, ..Recording::default() }
    }
}

fn channel(event: &str, part: &str) -> Channel {
    let domains = [
        ("energy-pkg", "the processor packages that perf read"),
        ("energy-cores", "all the cores of the packages that perf read"),
        ("energy-core", "the cores that perf read"),
        ("energy-ram", "the memory of the packages that perf read"),
        ("energy-gpu", "the graphics within the packages that perf read"),
        ("energy-psys", "the whole platform"),
    ];
    let covers =
        domains.iter().find(|(name, _)| event.contains(name)).map_or("what this event counts", |it| it.1);
    let (name, covers) = match part {
        "" => (event.to_owned(), covers.to_owned()),
        _ => (format!("{event} {part}"), format!("{part} alone, of {covers}")),
    };
    Channel { meter: "perf".to_owned(), name, kind: Kind::Measured, covers }
}
