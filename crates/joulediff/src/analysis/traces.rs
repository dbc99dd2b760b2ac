//! Traced runs: each function's calls, and their time in each phase of the measured runs.

use joulediff_stats::Summary;

use super::model::{Alignment, Called, CalledInPhase, Checkpoint, Sizes, Trace, TracedPhase};
use super::pairs::counts;
use super::phases::{DEFAULT_PARTS, Layout, alignment};
use super::timeline::Timeline;
use crate::store::{
    Calls, Header, Phasing, Purpose, RunSummary, Series, Store, StoreError, TraceRecord, Warning,
};
use crate::trace::functions::set_aside;
use crate::words::count;

/// More runs would rule out no further line.
const MOST_RUNS: usize = 30;

/// The measured runs, which traces are aligned with.
pub(super) struct Measured<'a> {
    pub(super) store: &'a Store,
    pub(super) header: &'a Header,
    pub(super) runs: &'a [RunSummary],
    pub(super) phases: Option<(&'a Timeline, &'a Phasing)>,
}

/// One that is aligned with nothing.
pub(crate) fn alone(record: &TraceRecord) -> Trace {
    // A recording that does not say how long it was has no window.
    let within = |series: &Series, all: i64| {
        if record.duration_ns > 0 { series.between(0, record.duration_ns) as i64 } else { all }
    };
    let called = |it: &Calls| Called {
        name: it.name.clone(),
        calls: it.calls,
        time_s: seconds(it.total_ns),
        self_time_s: seconds(it.self_ns),
        calls_in_window: within(&it.calls_series, it.calls),
        self_time_in_window_s: seconds(within(&it.self_series, it.self_ns)),
        set_aside: set_aside(&it.name, record.tool),
        sizes: sizes(&it.sizes),
    };
    let mut functions: Vec<Called> = record.functions.iter().map(called).collect();
    functions.sort_by(|a, b| b.calls.cmp(&a.calls).then_with(|| a.name.cmp(&b.name)));
    Trace {
        variant: None,
        index: record.variant,
        tool: record.tool,
        about: record.about.clone(),
        time_s: seconds(record.duration_ns),
        calls: functions.iter().fold(0, |sum, it| it.calls.saturating_add(sum)),
        calls_in_window: functions.iter().fold(0, |sum, it| it.calls_in_window.saturating_add(sum)),
        functions,
        alignment: None,
        phases: Vec::new(),
    }
}

fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn sizes(counts: &[(i64, i64)]) -> Option<Sizes> {
    let below = |limit: i64| counts.iter().filter(|it| it.0 < limit).fold(0.0, |sum, it| sum + it.1 as f64);
    let all = Some(counts.iter().map(|it| it.1 as f64).sum::<f64>()).filter(|&all| all > 0.0)?;
    let at = |share: f64| {
        counts
            .iter()
            .map(|it| it.0)
            .find(|&size| below(size.saturating_add(1)) >= share * all)
            .unwrap_or(i64::MAX)
    };
    Some(Sizes {
        median: at(0.5),
        percentile_99: at(0.99),
        share_below_8: below(8) / all,
        counts: counts.to_vec(),
    })
}

impl Measured<'_> {
    pub(super) fn traces(&self) -> Result<Vec<Trace>, StoreError> {
        let trace = |record: &TraceRecord| {
            let (alignment, phases) = self.align(record)?.unzip();
            let variant = self.header.variants.get(record.variant).cloned();
            Ok(Trace { variant, alignment, phases: phases.unwrap_or_default(), ..alone(record) })
        };
        self.store.traces()?.iter().filter(|it| it.variant < self.header.variants.len()).map(trace).collect()
    }

    fn align(&self, record: &TraceRecord) -> Result<Option<(Alignment, Vec<TracedPhase>)>, StoreError> {
        let counted = || self.runs.iter().filter(|run| counts(run, Purpose::Verdict));
        let own: Vec<&RunSummary> = counted().filter(|run| run.slot.variant == record.variant).collect();
        if own.is_empty() || record.about.obstacle.is_some() {
            return Ok(None);
        }
        let Some((timeline, phasing)) = self.phases.filter(|it| it.0.method.marker.is_some()) else {
            return Ok(Some((
                Alignment { by: "equal-parts", checkpoints: Vec::new() },
                self.equal_parts(record, &own),
            )));
        };
        // A variant without logs has borrowed its phases from those that have them.
        let mut logged: Vec<&RunSummary> =
            counted().filter(|run| !timeline.is_borrowed(run) && timeline.cuts(run).is_some()).collect();
        if logged.iter().any(|run| run.slot.variant == record.variant) {
            logged.retain(|run| run.slot.variant == record.variant);
        }
        logged.truncate(MOST_RUNS);
        let lines = |run: &&RunSummary| {
            let lines = self.store.lines(run.id)?.into_iter();
            Ok(lines.filter(|line| (0..=run.window_ns).contains(&line.time_ns)).collect())
        };
        let logs: Vec<_> = logged.iter().map(lines).collect::<Result<_, StoreError>>()?;
        let found = alignment::checkpoints(phasing.pattern.as_deref(), &logs, &record.lines);

        let end = logged.first().map(|run| (run.window_ns, record.duration_ns)).filter(|_| !record.about.cut);
        let boundary = |cut: usize| {
            let of = |runs: &[&RunSummary]| {
                runs.iter().filter_map(|run| Some(timeline.cuts(run)?[cut])).collect::<Vec<i64>>()
            };
            let (traced, is_exact) = match cut {
                0 => (0, true),
                _ if cut == timeline.names.len() => (end?.1, true),
                _ => alignment::in_trace(&found, &of(&logged), end)?,
            };
            Some(Boundary { measured_s: summary(&of(&own))?.mean, traced, is_exact })
        };
        let boundaries: Vec<Boundary> = (0..=timeline.names.len()).map_while(boundary).collect();
        let checkpoint = |it: alignment::Checkpoint| Checkpoint {
            measured_s: summary(&it.measured).map_or(0.0, |it| it.median),
            traced_s: seconds(it.traced),
            measured_line: it.measured_line,
            traced_line: it.traced_line,
        };
        let by = if found.is_empty() { "equal-parts" } else { "checkpoints" };
        let alignment = Alignment { by, checkpoints: found.into_iter().map(checkpoint).collect() };
        Ok(Some((alignment, phases(record, &timeline.names, &boundaries))))
    }

    /// A trace that was cut short has no known end to divide by.
    fn equal_parts(&self, record: &TraceRecord, own: &[&RunSummary]) -> Vec<TracedPhase> {
        let parts = self.phases.map_or(DEFAULT_PARTS, |it| it.0.names.len() as u32);
        let usual =
            summary(&own.iter().map(|run| run.window_ns).collect::<Vec<_>>()).map_or(0.0, |it| it.mean);
        let Layout { names, cuts, .. } =
            Layout::equal_parts(parts, &[(usual * 1e9) as i64, record.duration_ns]);
        let boundary =
            |(&measured, &traced)| Boundary { measured_s: seconds(measured), traced, is_exact: false };
        phases(
            record,
            &names,
            &cuts[0].iter().zip(&cuts[1]).map(boundary).filter(|_| !record.about.cut).collect::<Vec<_>>(),
        )
    }
}

/// In seconds.
fn summary(times: &[i64]) -> Option<Summary> {
    Summary::of(&times.iter().copied().map(seconds).collect::<Vec<_>>())
}

struct Boundary {
    measured_s: f64,
    traced: i64,
    is_exact: bool,
}

fn phases(record: &TraceRecord, names: &[String], boundaries: &[Boundary]) -> Vec<TracedPhase> {
    let suspects: Vec<&Calls> =
        record.functions.iter().filter(|it| set_aside(&it.name, record.tool).is_none()).collect();
    let phase = |(name, [from, to]): (&String, [&Boundary; 2])| {
        let called = |it: &&Calls| CalledInPhase {
            name: it.name.clone(),
            calls: it.calls_series.between(from.traced, to.traced).round() as i64,
            self_time_s: it.self_series.between(from.traced, to.traced) / 1e9,
        };
        let mut functions: Vec<CalledInPhase> =
            suspects.iter().map(called).filter(|it| it.calls > 0).collect();
        functions.sort_by(|a, b| b.self_time_s.total_cmp(&a.self_time_s));
        TracedPhase {
            name: name.clone(),
            measured_s: [from.measured_s, to.measured_s],
            traced_s: [seconds(from.traced), seconds(to.traced)],
            approximate: !from.is_exact || !to.is_exact,
            functions,
        }
    };
    names.iter().zip(boundaries.windows(2).map(|pair| [&pair[0], &pair[1]])).map(phase).collect()
}

pub(crate) fn warnings(trace: &Trace) -> Vec<Warning> {
    let (tool, about) = (trace.tool.word(), &trace.about);
    let name = trace.variant.as_ref().map_or("the program".to_owned(), |name| format!("`{name}`"));
    let obstacle = about
        .obstacle
        .iter()
        .map(|why| Warning::new("not-traced", format!("{tool} could not trace {name}, because {why}.")));
    let cut = about.cut.then(|| {
        let message = format!(
            "The run of {name} under {tool} was ended at the limit on size, so only its start is counted."
        );
        Warning::new("trace-cut", message).with_help(
            "give traced runs less to do, with [sizes.trace] or $JOULEDIFF_TRACED, or raise --trace-limit",
        )
    });
    let lost = (about.lost > 0).then(|| {
        let message = format!(
            "The trace of {name} lacks {}, lost or damaged, so its counts are too low.",
            count(about.lost as usize, "record")
        );
        Warning::new("trace-lost", message).with_help("trace less work, or record onto a faster disk")
    });
    obstacle.chain(cut).chain(lost).collect()
}
