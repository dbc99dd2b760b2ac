//! The plain table, with a row for each run or for each reading. docs/import.md lists its columns.

use std::io::BufRead;

use indexmap::IndexMap;

use super::sheet::{self, Heading, Sheet};
use crate::import::Spelling;
use crate::import::error::{Flaw, Notes, quoted};
use crate::import::recording::{Contents, Measure, Recording};
use crate::import::text::{Moment, Text};
use crate::import::track::{self, MOST_JOULES, Point, Quantity, Track};
use crate::store::{Channel, ImportedRun, Kind, Series, Status, Units};

const SECOND: i64 = 1_000_000_000;
/// What a spreadsheet's last row may be called.
const FOOTERS: [&str; 5] = ["total", "totals", "sum", "mean", "average"];
const SHAPES: &str = "give one row a run with energy_j; or one row a reading, with time_s and either power_w or \
                      cumulative energy_j";

/// `None` if it is nothing like a header of this format, and an error if it falls short of one.
pub(super) fn recognises(heading: &Heading) -> Option<Result<(), String>> {
    let has = |key: &str| heading.column(key).is_some();
    let known = ["variant", "run", "energy_j", "power_w", "time_s"];
    let count = known.iter().filter(|key| has(key)).count();
    let doubled = known.iter().find(|key| heading.keys.iter().filter(|own| own == *key).count() > 1);
    let lacks = match doubled {
        // A title can name some columns.
        _ if count < 2 || heading.separator == b' ' && count < 3 => return None,
        Some(key) => return Some(Err(format!("the table has two columns called {key}"))),
        _ if has("phase") && has("start_s") || has("function") && has("library") => {
            return Some(Err("the table holds parts of runs, and not runs or readings".to_owned()));
        }
        _ if !has("variant") => "variant",
        _ if !has("run") => "run",
        _ if !has("energy_j") && !has("power_w") => "energy_j or power_w",
        _ if !has("energy_j") && !has("time_s") => "time_s, which power_w needs",
        _ => return Some(Ok(())),
    };
    Some(Err(format!("the table has no column {lacks}; it has {}", quoted(&heading.keys.join(", ")))))
}

/// A run's rows.
#[derive(Default)]
struct Gathering {
    recording: Recording,
    channels: IndexMap<String, (Channel, Vec<Row>)>,
}

struct Row {
    time: Option<Moment>,
    value: Option<f64>,
    line: u64,
}

struct Table<'a, R> {
    sheet: Sheet<R>,
    heading: &'a Heading,
    quantity: Quantity,
    /// The column of energy or power.
    value: usize,
    units: Units,
    runs: IndexMap<(String, String), Gathering>,
}

pub(super) fn read(
    text: Text,
    heading: &Heading,
    spelling: Spelling,
    notes: &mut Notes,
) -> Result<Contents, Flaw> {
    let columns = |keys: &[&str]| keys.iter().filter_map(|key| heading.column(key)).collect::<Vec<_>>();
    let numbers = columns(&["energy_j", "power_w", "cpu_time_s", "work", "score"]);
    let mut sheet = sheet::open(text, heading, spelling, &numbers, &columns(&["time_s", "started"]))?;
    sheet.rows.joins_lines = true;
    let quantity = if heading.column("energy_j").is_some() { Quantity::Energy } else { Quantity::Watts };
    let mut table =
        Table { sheet, heading, quantity, value: numbers[0], units: Units::default(), runs: IndexMap::new() };

    let (mut skipped, mut decimals) = (Vec::new(), Decimals::default());
    while table.sheet.rows.advance()? {
        let (rows, line, width) = (&table.sheet.rows, table.sheet.rows.line, heading.keys.len());
        let has_value = || table.sheet.number(table.value, "J").is_ok_and(|value| value.is_some());
        if rows.cell(0).starts_with(b"#") && !has_value()
            || table.text("run").eq_ignore_ascii_case("run") && rows.keys() == heading.keys
        {
            continue;
        } else if rows.filled_width() > width {
            return Err(heading.too_wide(rows));
        } else if rows.is_open_ended
            && rows.width() < width
            && !table.text("variant").is_empty()
            && decimals.is_full
        {
            notes.cut_off(line);
        } else if table.text("run").is_empty()
            || rows.width() == 1
            || table.text("variant").is_empty() && !has_value()
        {
            skipped.push(line);
        } else {
            if decimals.fall_short(rows.cell(width - 1), rows.width() >= width) && rows.is_open_ended {
                let what = "the last line may be cut off, as its last number has fewer decimals than the rest. It is kept";
                notes.add("cut-off", Some(line), what, None);
            }
            table.add_row()?;
        }
    }
    skipped.extend(table.remove_footer());
    notes.skipped(&skipped);
    let are_readings = table.are_readings()?;
    let finish =
        |run: Gathering| if are_readings { run.of_readings(quantity, notes) } else { run.of_totals(notes) };
    Ok(Contents {
        recordings: table.runs.into_values().map(finish).collect::<Result<_, _>>()?,
        units: table.units,
    })
}

/// What the last cells of the rows so far have in common.
#[derive(Default)]
struct Decimals {
    rows: usize,
    /// The count of decimals, if all have the same.
    usual: Option<usize>,
    /// Whether the row before had all its cells.
    is_full: bool,
}

impl Decimals {
    fn fall_short(&mut self, cell: &[u8], is_full: bool) -> bool {
        let count = cell.iter().rev().position(|byte| b".,".contains(byte)).unwrap_or(0);
        let is_short = self.rows >= 5 && self.usual.is_some_and(|usual| count < usual);
        let usual = Some(count).filter(|_| self.rows == 0 || self.usual == Some(count));
        *self = Self { rows: self.rows + 1, usual, is_full };
        is_short
    }
}

impl<R: BufRead> Table<'_, R> {
    /// Without the apostrophe that keeps a spreadsheet from taking it for a formula.
    fn text(&self, key: &str) -> String {
        let text = self.heading.column(key).map(|column| self.sheet.rows.text(column)).unwrap_or_default();
        crate::export::unguarded(text.trim()).to_owned()
    }

    fn number(&self, key: &str) -> Result<Option<f64>, Flaw> {
        self.heading.column(key).map_or(Ok(None), |column| self.sheet.number(column, ""))
    }

    fn moment(&self, key: &str) -> Result<Option<Moment>, Flaw> {
        let Some(column) = self.heading.column(key) else { return Ok(None) };
        match self.sheet.moment(column, SECOND)? {
            None if self.sheet.number(column, "") != Ok(None) => {
                let problem = format!("{} is not a time", quoted(&self.sheet.rows.text(column)));
                Err(Flaw::new(problem, "write seconds, or a date such as 2024-03-12 14:31:51")
                    .at(self.sheet.rows.line))
            }
            moment => Ok(moment),
        }
    }

    fn add_row(&mut self) -> Result<(), Flaw> {
        let (key, line) = ((self.text("variant"), self.text("run")), self.sheet.rows.line);
        if key.0.is_empty() {
            return Err(Flaw::new("the row has no variant", "name the variant in every row").at(line));
        }
        if !self.runs.contains_key(&key) {
            let recording = self.recording(&key)?;
            self.runs.insert(key.clone(), Gathering { recording, ..Gathering::default() });
        }
        let unit = if self.quantity == Quantity::Energy { "J" } else { "W" };
        let row = Row { time: self.moment("time_s")?, value: self.sheet.number(self.value, unit)?, line };
        let or = |text: String, otherwise: &str| if text.is_empty() { otherwise.to_owned() } else { text };
        let name = or(self.text("channel"), "energy");
        let kind = Kind::from_word(&self.text("kind").to_lowercase()).unwrap_or(Kind::Measured);
        let meter = or(self.text("meter"), "table");
        let covers = "a source that the table does not describe";
        let new = || (Channel { meter, name: name.clone(), kind, covers: covers.to_owned() }, Vec::new());
        self.runs[&key].channels.entry(name.clone()).or_insert_with(new).1.push(row);
        Ok(())
    }

    /// What a run's first row says of all of it.
    fn recording(&mut self, (variant, name): &(String, String)) -> Result<Recording, Flaw> {
        let line = self.sheet.rows.line;
        let (work_unit, score_unit) = (self.text("work_unit"), self.text("score_unit"));
        let work = if work_unit.is_empty() { None } else { self.number("work")? };
        let score = if score_unit.is_empty() { None } else { self.number("score")? };
        for (known, unit) in [(&mut self.units.work, work_unit), (&mut self.units.score, score_unit)] {
            if !unit.is_empty() && *known.get_or_insert(unit.clone()) != unit {
                let problem = format!("the unit {} is not that of the rows before", quoted(&unit));
                return Err(Flaw::new(problem, "use one unit throughout").at(line));
            }
        }
        let start = self.moment("started")?;
        if start.is_some_and(|start| !start.is_date()) {
            let problem = format!("{} is not a date", quoted(&self.text("started")));
            return Err(Flaw::new(problem, "write it as 2024-03-12 14:31:51, or as a Unix time").at(line));
        }
        let status =
            Status::from_word(&self.text("status").to_lowercase()).filter(|&status| status != Status::Ok);
        let run = ImportedRun {
            name: name.clone(),
            failure: status.map(|status| (status, format!("has the status {}", status.word()))),
            repeats: self.number("window_repeats")?.map(|count| count as u32),
            cpu_ns: self.number("cpu_time_s")?.map(|seconds| (seconds * 1e9).round() as i64),
            work,
            score,
            ..ImportedRun::default()
        };
        Ok(Recording {
            variant: Some(variant.clone()),
            round: self.text("round").parse().ok(),
            start,
            run,
            measures: Vec::new(),
        })
    }

    /// Takes out a last row that sums up the others, and gives its line.
    fn remove_footer(&mut self) -> Option<u64> {
        let ((variant, _), last) = self.runs.last().filter(|_| self.runs.len() > 1)?;
        let [only] = &last.channels.first()?.1.1[..] else { return None };
        let is_alone = self.runs.keys().filter(|key| key.0 == *variant).count() == 1;
        let line = Some(only.line).filter(|_| is_alone && FOOTERS.contains(&&*variant.to_lowercase()))?;
        self.runs.pop().map(|_| line)
    }

    /// Whether a row is a reading. It is if most runs have several.
    fn are_readings(&self) -> Result<bool, Flaw> {
        let all = || {
            self.runs.iter().flat_map(|(key, run)| run.channels.values().map(move |(_, rows)| (key, rows)))
        };
        let Some(((variant, run), rows)) = all().find(|(_, rows)| rows.len() > 1) else {
            let lone = all().next().filter(|_| self.quantity == Quantity::Watts);
            let flaw = |line| Flaw::new("each run has one power_w, which gives no energy", SHAPES).at(line);
            return lone.map_or(Ok(false), |(_, rows)| Err(flaw(rows[0].line)));
        };
        // Two rows that do not start from zero or a date are more likely two totals under one name.
        let is_series = |rows: &[Row]| {
            let first = rows.iter().filter_map(|row| row.time).min_by_key(|time| time.nanos);
            let starts = first.is_some_and(|first| first.nanos == 0 || first.is_date());
            let moves = rows.iter().any(|row| row.time != rows[0].time);
            moves && (rows.len() > 2 || starts || self.quantity == Quantity::Watts)
        };
        if 2 * all().filter(|(_, rows)| is_series(rows)).count() >= all().count() {
            return Ok(true);
        }
        let problem =
            format!("run {} of {} is on line {} already", quoted(run), quoted(variant), rows[0].line);
        Err(Flaw::new(problem, SHAPES).at(rows[1].line))
    }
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
            points.sort_by_key(|point| point.time);
            tracks.push(Track { channel, quantity, points });
        }
        let (span, measures) = track::measure(tracks, notes);
        let dated = Some(Moment { nanos: span.start, has_zone }).filter(|start| start.is_date());
        self.recording.run.duration_ns = Some(span.length);
        Ok(Recording { start: self.recording.start.or(dated), measures, ..self.recording })
    }
}
