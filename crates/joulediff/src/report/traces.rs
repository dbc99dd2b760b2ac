//! Traces in words, and on the terminal.

use super::tables::traces::calls;
use super::terminal::{indented, note, shared_table};
use super::{plain, sentences};
use crate::analysis::model::{Analysis, Trace};
use crate::store::{Tool, Warning};
use crate::trace::reproducer;
use crate::words::{count, listed, percent};

/// What it covers, and how it was laid against the measured runs.
pub(super) fn remarks(trace: &Trace) -> Vec<String> {
    let programs = Some(listed(trace.about.programs.iter().cloned())).filter(|it| !it.is_empty());
    let programs = programs.map(|it| format!("These are the calls that {it} made directly."));
    let alignment = trace.alignment.as_ref().map(|alignment| match alignment.checkpoints.len() {
        0 => "It has no line of output in common with the measured runs, and is aligned with them by equal parts.".to_owned(),
        found => format!("It is aligned with the measured runs at {}.", count(found, "checkpoint")),
    });
    let outside = trace.share_outside().map(|share| {
        format!("{} of the calls lie outside the window, and have no part in its times.", percent(share))
    });
    programs.into_iter().chain(outside).chain(alignment).map(|it| plain(&it)).collect()
}

fn lines(trace: &Trace, most: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    match calls(trace, most) {
        Some(table) => lines.extend(
            [format!("{}:", table.caption)]
                .into_iter()
                .chain(shared_table(&table).iter().map(|it| format!("  {it}"))),
        ),
        None if trace.about.obstacle.is_some() => return Vec::new(),
        None => lines.push(plain(&format!(
            "The trace of {} has no calls.",
            trace.variant.as_deref().unwrap_or("the program")
        ))),
    }
    lines.extend(remarks(trace).iter().filter(|_| trace.tool == Tool::Uftrace).map(|it| format!("  {it}")));
    lines
}

/// Their part of a result's report.
pub(super) fn section(analysis: &Analysis) -> Vec<String> {
    let mut all: Vec<String> = analysis
        .traces
        .iter()
        .flat_map(|it| lines(it, if it.tool == Tool::Uftrace { 6 } else { 3 }))
        .collect();
    if let Ok((_, function)) = reproducer::suspect(analysis, None, None) {
        let command = format!("joulediff reproduce {} FOLDER", shell_words::quote(&analysis.result));
        all.extend([
            String::new(),
            plain(&format!("For a stand-alone benchmark of {}: {command}", function.name)),
        ]);
    }
    all
}

/// The report of a recording that is in no result.
pub(crate) fn alone(trace: &Trace, warnings: &[Warning]) -> String {
    let notes = sentences::notes(warnings);
    indented(&lines(trace, 20).into_iter().chain(notes.iter().flat_map(note)).collect::<Vec<_>>())
}
