//! Tables of what the traced runs called.

use super::{Builder, Table};
use crate::analysis::model::{Called, Trace};
use crate::store::Tool;
use crate::words::{brief, grouped, percent};

/// So many functions get a column, or a colour, of their own.
pub(in crate::report) const LEADERS: usize = 4;

fn title(trace: &Trace) -> String {
    let what = if trace.tool == Tool::Uftrace { "Library calls" } else { "System calls" };
    let whose = trace.variant.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    format!("{what}{whose}, by {}", trace.tool.word())
}

fn table(trace: &Trace, functions: Vec<&Called>, caption: String) -> Option<Table> {
    Builder::new(functions)
        .text("function", |it| it.name.clone())
        .figures("calls", |it| Some(grouped(it.calls)))
        .figures("in the window", |it| trace.share_outside().map(|_| grouped(it.calls_in_window)))
        .figures("own time", |it| Some(brief(it.self_time_in_window_s, "s")))
        .figures("median size", |it| Some(format!("{} B", grouped(it.sizes.as_ref()?.median))))
        .figures("99% up to", |it| Some(format!("{} B", grouped(it.sizes.as_ref()?.percentile_99))))
        .figures("under 8 B", |it| Some(percent(it.sizes.as_ref()?.share_below_8)))
        .text("set aside as", |it| it.set_aside.unwrap_or_default().to_owned())
        .finish(caption)
}

/// The `most` that took longest, of those that are not set aside.
pub(in crate::report) fn calls(trace: &Trace, most: usize) -> Option<Table> {
    let suspects = trace.suspects();
    let aside = suspects.iter().fold(trace.calls, |rest, it| rest.saturating_sub(it.calls));
    let caption = format!("{} ({} in all, {} set aside)", title(trace), grouped(trace.calls), grouped(aside));
    table(trace, suspects.into_iter().take(most).collect(), caption)
}

pub(in crate::report) fn set_aside(trace: &Trace, most: usize) -> Option<Table> {
    let aside = trace.functions.iter().filter(|it| it.set_aside.is_some()).take(most);
    table(
        trace,
        aside.collect(),
        "Calls that wait, or only enter the kernel, and so are the same in every image".to_owned(),
    )
}

pub(in crate::report) fn calls_per_phase(trace: &Trace) -> Option<Table> {
    let leaders: Vec<&str> = trace.suspects().into_iter().take(LEADERS).map(|it| &*it.name).collect();
    leaders.first()?;
    let table = Builder::new(&trace.phases).text("phase", |it| it.name.clone());
    let column = |table: Builder<_>, &leader: &&str| {
        table.figures(leader, |it: &&crate::analysis::model::TracedPhase| {
            Some(brief(it.time_in(|name| name == leader), "s"))
        })
    };
    leaders
        .iter()
        .fold(table, column)
        .figures("others", |it| Some(brief(it.time_in(|name| !leaders.contains(&name)), "s")))
        .text("remark", |it| if it.approximate { "approximate" } else { "" }.to_owned())
        .finish(format!("{}: their time in each phase", title(trace)))
}

pub(in crate::report) fn checkpoints(trace: &Trace) -> Option<Table> {
    Builder::new(trace.alignment.as_ref()?.checkpoints.iter().take(200))
        .text("line", |it| it.measured_line.chars().take(100).collect())
        .figures("measured", |it| Some(brief(it.measured_s, "s")))
        .figures("traced", |it| Some(brief(it.traced_s, "s")))
        .finish("The lines that the measured runs and the traced one share, and when each came")
}
