//! EnergiBridge's CSV, and docker-energy's "greenserver" files, which differ from it by tabs and written dates.
//!
//! `Time` is when a row was read. `Delta` is the wait after it, and is not used: its sum falls short.

use super::columns::{self, Column, REPEATS_COLUMN};
use super::sheet::{self, Heading};
use super::usage::Usage;
use crate::import::Spelling;
use crate::import::error::{Flaw, Notes};
use crate::import::recording::{Contents, Recording};
use crate::import::text::{Moment, SECOND, Text};
use crate::import::track::{self, MOST_WATTS, Point, Quantity, Track};
use crate::store::ImportedRun;

/// Up to version 0.0.6, Intel's counters were written in their own units, which are this many joules.
const TICK: f64 = 1.0 / 16_384.0;
/// What `--summary` prints.
const SUMMARY: &[u8] = b"Energy consumption in joules";

/// `None` if it is nothing like a header of this format, and an error if it falls short of one.
pub(super) fn recognises(heading: &Heading) -> Option<Result<(), String>> {
    let has = |key| heading.column(key).is_some();
    match (has("time"), has("delta"), columns::find(&heading.keys).is_empty()) {
        (true, true, false) => Some(Ok(())),
        (true, false, false) if heading.separator != b' ' && !has("run") => Some(Ok(())),
        (true, true, true) => {
            Some(Err("this EnergiBridge header has no column of energy or power".to_owned()))
        }
        (false, true, false) => Some(Err("this EnergiBridge header has no column Time".to_owned())),
        _ => None,
    }
}

/// A run as its rows come in.
struct Gathering {
    tracks: Vec<Track>,
    first: Option<Moment>,
    latest: i64,
    /// What is added to times, to undo the clock's steps back.
    shift: i64,
    /// The lines at which it stepped back.
    steps_back: Vec<u64>,
    rows: usize,
    repeats: Option<u32>,
    usage: Usage,
}

pub(super) fn read(
    text: Text,
    heading: &Heading,
    spelling: Spelling,
    notes: &mut Notes,
) -> Result<Contents, Flaw> {
    let columns = columns::find(&heading.keys);
    let time = heading.column("time").expect("the header was recognised");
    let (delta, repeats) = (heading.column("delta"), heading.column(&REPEATS_COLUMN.to_lowercase()));
    let indices: Vec<usize> = columns.iter().map(|column| column.index).collect();
    let mut sheet = sheet::open(text, heading, spelling, &indices, &[time])?;

    let (mut runs, mut skipped) = (vec![Gathering::new(&columns, heading)], Vec::new());
    let (mut after_header, mut cut_off, mut too_wide) = (false, None, None);
    let (mut values, mut longest) = (vec![None; columns.len()], 0);
    while sheet.rows.advance()? {
        let (rows, line) = (&sheet.rows, sheet.rows.line);
        skipped.extend(cut_off.take());
        let is_whole = rows.width() >= heading.keys.len() && rows.filled_width() <= heading.keys.len();
        let moment = if is_whole { sheet.moment(time, SECOND / 1000)? } else { None };
        // A line of the program's own can have the right number of cells, but will hardly have the date.
        let is_dated = runs[0].first.is_some_and(Moment::is_date);
        let Some(moment) = moment.filter(|moment| moment.is_date() || !is_dated) else {
            if rows.keys() == heading.keys {
                after_header = true;
            } else if rows.width() < heading.keys.len()
                && matches!(rows.cell(0).first(), Some(b'0'..=b'9' | 0))
            {
                cut_off = Some(line);
            } else if !rows.cell(0).starts_with(SUMMARY) && !rows.cell(0).starts_with(b"#") {
                too_wide =
                    too_wide.or((rows.filled_width() > heading.keys.len()).then(|| heading.too_wide(rows)));
                skipped.push(line);
            }
            continue;
        };
        // Files that were joined end to end each start with a header, and then a Delta of 0 or a leap in time.
        let starts = || {
            delta.is_some_and(|delta| rows.cell(delta) == b"0")
                || runs.last().is_some_and(|run| run.is_far_from(moment))
        };
        if std::mem::take(&mut after_header) && starts() {
            runs.push(Gathering::new(&columns, heading));
        }
        let run = runs.last_mut().expect("there is always a run");
        let outcome = columns.iter().zip(&mut values).try_for_each(|(column, value)| {
            sheet.number(column.index, "").map(|number| *value = number.map(|it| it * column.scale))
        });
        // A cut within the last cell leaves the row its width, and a counter there too few digits.
        if rows.is_open_ended && (outcome.is_err() || run.is_cut(&values, &indices, rows.width())) {
            cut_off = Some(line);
            continue;
        }
        outcome?;
        let length = rows.cell(rows.width() - 1).len();
        if rows.is_open_ended && length < longest {
            notes.perhaps_cut_off(line);
        }
        longest = longest.max(length);
        let before = run.latest;
        run.add(moment, line, &values);
        run.usage.add(&sheet, run.latest - before);
        if let (None, Some(column)) = (run.repeats, repeats) {
            run.repeats = sheet.number(column, "")?.map(|count| count as u32);
        }
    }
    if let Some(flaw) = too_wide.filter(|_| skipped.len() > runs.iter().map(|run| run.rows).sum()) {
        return Err(flaw);
    }
    notes.skipped(&skipped);
    cut_off.into_iter().for_each(|line| notes.cut_off(line));
    runs.retain(|run| run.rows > 0);
    let recordings =
        runs.into_iter().map(|run| run.finish(spelling.scale, notes)).collect::<Result<_, _>>()?;
    Ok(Contents { recordings, ..Contents::default() })
}

impl Gathering {
    fn new(columns: &[Column], heading: &Heading) -> Self {
        let track =
            |it: &Column| Track { channel: it.channel.clone(), quantity: it.quantity, points: Vec::new() };
        let tracks = columns.iter().map(track).collect();
        Self {
            tracks,
            first: None,
            latest: 0,
            shift: 0,
            steps_back: Vec::new(),
            rows: 0,
            repeats: None,
            usage: Usage::find(&heading.keys),
        }
    }

    fn is_far_from(&self, moment: Moment) -> bool {
        let step = self.first.map_or(0, |first| {
            (moment.nanos - first.nanos).saturating_add(self.shift).saturating_sub(self.latest)
        });
        step < 0 || step / 3 > self.latest / self.rows.max(1) as i64
    }

    fn is_cut(&self, values: &[Option<f64>], indices: &[usize], width: usize) -> bool {
        let Some(last) = indices.iter().position(|index| index + 1 == width) else { return false };
        let track = &self.tracks[last];
        let before = track.points.last().filter(|_| track.quantity == Quantity::Energy);
        values[last].is_none_or(|value| before.is_some_and(|before| value < before.value))
    }

    fn add(&mut self, moment: Moment, line: u64, values: &[Option<f64>]) {
        let since_first = moment.nanos - self.first.get_or_insert(moment).nanos;
        if since_first.saturating_add(self.shift) < self.latest {
            self.steps_back.push(line);
            self.shift = self.latest.saturating_sub(since_first);
        }
        (self.latest, self.rows) = (since_first.saturating_add(self.shift), self.rows + 1);
        for (track, value) in self.tracks.iter_mut().zip(values) {
            track.points.extend(value.map(|value| Point { time: self.latest, value, line }));
        }
    }

    fn finish(mut self, scale: Option<f64>, notes: &mut Notes) -> Result<Recording, Flaw> {
        if let Some(&line) = self.steps_back.first() {
            if self.steps_back.len() > 1 + self.rows / 10 {
                return Err(Flaw::new("the rows are not in order of time", "sort them by Time").at(line));
            }
            notes.clock_stepped(line);
        }
        let first_line = self.tracks.iter().find_map(|track| track.points.first()).map(|point| point.line);
        let scale = scale.or_else(|| {
            self.tracks.first().filter(|track| is_in_ticks(track))?;
            let what = "the energies are the counters' own units, as EnergiBridge wrote them for Intel before 0.0.5. \
                        Each is taken for 1/16,384 J";
            notes.add("old-units", first_line, what, Some("if that is not their unit, give it with --scale"));
            Some(TICK)
        });
        for track in self.tracks.iter_mut().filter(|track| track.quantity == Quantity::Energy) {
            scale
                .into_iter()
                .for_each(|scale| track.points.iter_mut().for_each(|point| point.value *= scale));
        }
        if let Some((what, help)) = self.tracks.first().and_then(doubt) {
            notes.add("implausible-power", first_line, &what, Some(help));
        }
        self.tracks.retain(|track| !track.points.is_empty());
        let (span, measures) = track::measure(self.tracks, notes);
        Ok(Recording {
            start: self
                .first
                .filter(|it| it.is_date())
                .map(|it| Moment { nanos: it.nanos.saturating_add(span.start), ..it }),
            run: ImportedRun {
                duration_ns: Some(span.length),
                repeats: self.repeats,
                ..ImportedRun::default()
            },
            measures,
            conditions: self.usage.conditions(self.latest),
            ..Recording::default()
        })
    }
}

/// The mean power of a package's counter, over the steps in which it did not fall.
fn package_watts(track: &Track) -> Option<f64> {
    let is_package = ["PACKAGE_ENERGY", "CPU_ENERGY"].iter().any(|name| track.channel.name.starts_with(name));
    let rises = track.points.windows(2).filter(|step| step[1].value >= step[0].value);
    let (joules, nanos) = rises.fold((0.0, 0), |(joules, nanos), step| {
        (joules + step[1].value - step[0].value, nanos + (step[1].time - step[0].time))
    });
    (is_package && nanos > 0).then(|| joules / nanos as f64 * 1e9)
}

fn is_in_ticks(track: &Track) -> bool {
    package_watts(track).is_some_and(|watts| watts > MOST_WATTS)
        && track.points.iter().all(|point| point.value.fract() == 0.0)
}

/// What to say of a package whose power no real one has, and the fix.
fn doubt(track: &Track) -> Option<(String, &'static str)> {
    let watts = package_watts(track)?;
    // Millions of ticks have six decimals, wrap at 4,295, and come to a 61st of the true power.
    let is_millions = |point: &Point| {
        point.value < 4_295.0 && ((point.value * 1e6).round() - point.value * 1e6).abs() < 1e-3
    };
    let is_intel = track.channel.name.starts_with("PACKAGE");
    let help = match watts {
        0.0 => return None,
        ..5.0 if is_intel && track.points.iter().all(is_millions) => {
            "EnergiBridge 0.0.5 and 0.0.6 wrote Intel's energy 61 times too low; if it is from those, add --scale 61.03515625"
        }
        ..0.1 | MOST_WATTS.. => {
            "if the counters are not in joules, give the joules in their unit with --scale"
        }
        _ => return None,
    };
    let power = joulediff_meter::Watts(watts);
    Some((format!("`{}` comes to {power}, which is unlikely for a processor", track.channel.name), help))
}
