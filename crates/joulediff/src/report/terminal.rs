//! The report for a terminal: a table, a verdict for each variant with its reasons, and what to bear in mind.

use comfy_table::{CellAlignment, Table, presets};
use console::{Style, truncate_str};

use super::{Finding, gate, history, nodes, plain, sentences, shortened, tables};
use crate::analysis::model::{
    Analysis, Comparison, Difference, Explanation, Function, PhaseChange, Share, Verdict,
};
use crate::store::Warning;
use crate::words::{brief, count, joules, percent, signed_joules};

const FUNCTIONS_SHOWN: usize = 6;
const PHASES_SHOWN: usize = 8;
const OFFSETS_SHOWN: usize = 2;
const LIBRARIES_SHOWN: usize = 5;
/// A function or library is listed if its difference is at least this share of the largest.
const WORTH_SHOWING: f64 = 0.03;
const LONGEST_NAME: usize = 60;
const LONGEST_FUNCTION: usize = 44;

/// Colour follows the terminal and `NO_COLOR`, as `console` sees them.
pub(super) fn render(analysis: &Analysis) -> String {
    let apart = |table: Option<tables::Table>| {
        table.into_iter().flat_map(|it| [vec![String::new()], shared_table(&it)].concat())
    };
    let mut lines: Vec<String> = apart(history::timeline(analysis).or(history::steps(analysis))).collect();
    lines.extend(history::findings(analysis).iter().flat_map(|it| finding(it, 7)));
    lines.extend(apart(tables::variants(analysis, brief).filter(|_| analysis.sweep.is_none())));
    for comparison in analysis.told() {
        lines.extend([String::new(), verdict(analysis, comparison)]);
        let phases = comparison.phases.iter().flat_map(|phases| phase_table(analysis, phases));
        let functions =
            comparison.explanation.iter().flat_map(|explanation| why(analysis, comparison, explanation));
        lines.extend(
            findings(analysis, comparison)
                .into_iter()
                .chain(phases)
                .chain(functions)
                .map(|line| format!("  {line}")),
        );
    }
    lines.extend(apart(tables::own_phases(analysis)).chain(apart(nodes::overview(&analysis.nodes))));
    lines.extend(super::traces::section(analysis));
    for table in tables::footprint(analysis) {
        lines.extend([String::new(), format!("{}:", table.caption)]);
        lines.extend(shared_table(&table));
    }
    lines.extend(analysis.footprint.iter().map(|it| format!("Boundary: {}", plain(&it.boundary))));
    lines.push(String::new());
    lines.extend(ending(
        &sentences::basis(analysis),
        &analysis.warnings,
        &analysis.result,
        analysis.page.as_deref(),
    ));
    lines.extend(analysis.gate.iter().flat_map(|it| finding(&gate::finding(it), 7)));
    indented(&lines)
}

/// After an empty line. Its labels are so many columns wide.
pub(super) fn finding(Finding { sentence, reasons, .. }: &Finding, columns: usize) -> Vec<String> {
    let reasons = reasons.iter().map(|(label, text)| format!("  {label:<columns$} {text}"));
    [String::new(), Style::new().bold().apply_to(sentence).to_string()].into_iter().chain(reasons).collect()
}

/// What to bear in mind, and where the files are.
pub(super) fn ending(
    basis: &[String],
    warnings: &[Warning],
    result: &str,
    page: Option<&str>,
) -> Vec<String> {
    let mut lines: Vec<String> = basis.iter().map(|sentence| plain(sentence)).collect();
    lines.extend(sentences::notes(warnings).iter().flat_map(note));
    lines.push(format!("Result: {}", plain(result)));
    lines.extend(page.map(|page| format!("Report: {}", plain(page))));
    lines
}

pub(super) fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
}

fn name(text: &str) -> String {
    shortened(text, LONGEST_NAME)
}

/// The figures of these tables lie side by side.
pub(super) fn shared_table(shared: &tables::Table) -> Vec<String> {
    let header: Vec<&str> = shared.columns.iter().map(|column| &*column.name).collect();
    let figures = shared.columns.iter().filter(|column| column.has_figures).count();
    let rows = shared.rows().into_iter().map(|row| row.into_iter().map(|(_, cell)| name(cell)).collect());
    table(&header, 1..1 + figures, rows)
}

/// A line each.
fn findings(analysis: &Analysis, comparison: &Comparison) -> Vec<String> {
    let lines = |(label, text): (&str, String)| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        labels
            .zip(text.lines())
            .map(|(label, line)| format!("{label:<7} {}", plain(line)))
            .collect::<Vec<_>>()
    };
    sentences::findings(analysis, comparison).into_iter().flat_map(lines).collect()
}

fn phase_table(analysis: &Analysis, phases: &[PhaseChange]) -> Vec<String> {
    if analysis.has_equal_parts() && !phases.iter().any(|phase| phase.resolved) {
        return Vec::new();
    }
    let row = |phase: &PhaseChange| {
        let leader =
            phase.functions.iter().flatten().next().filter(|function| function.difference.is_clear());
        let leader =
            leader.map(|it| format!("led by {} {}", short(&it.name), signed_joules(it.difference.delta_j)));
        let remarks: Vec<String> =
            leader.into_iter().chain((!phase.resolved).then(|| sentences::UNRESOLVED.to_owned())).collect();
        let Difference { delta_j, baseline_j, .. } = phase.difference;
        vec![
            short(&phase.name),
            joules(baseline_j),
            signed_joules(delta_j),
            interval(&phase.difference),
            remarks.join("; "),
        ]
    };
    let header = [sentences::phase_noun(analysis), "baseline", "difference", "95% interval", ""];
    let mut lines = vec![String::new()];
    lines.extend(table(&header, 1..4, phases.iter().take(PHASES_SHOWN).map(row)));
    if let Some(rest) = phases.get(PHASES_SHOWN..).filter(|rest| !rest.is_empty()) {
        let sum = signed_joules(rest.iter().map(|phase| phase.difference.delta_j).sum());
        lines.push(format!("and {}: {sum}", count(rest.len(), "other phase")));
    }
    lines
}

fn short(text: &str) -> String {
    truncate_str(&plain(text), LONGEST_FUNCTION, "…").into_owned()
}

fn interval(difference: &Difference) -> String {
    difference
        .interval
        .map_or("-".to_owned(), |[low, high]| format!("{} to {}", signed_joules(low), signed_joules(high)))
}

fn verdict(analysis: &Analysis, comparison: &Comparison) -> String {
    let style = match comparison.outcome.verdict {
        Verdict::More => Style::new().red(),
        Verdict::Less => Style::new().green(),
        Verdict::Same => Style::new(),
        Verdict::Undecided => Style::new().yellow(),
    };
    let quoted = |text: &str| {
        if text.contains(char::is_whitespace) { format!("`{}`", name(text)) } else { name(text) }
    };
    let sentence = sentences::verdict(
        comparison,
        &analysis.method,
        &quoted(&comparison.variant),
        &quoted(&comparison.baseline),
    );
    style.bold().apply_to(sentence).to_string()
}

fn why(analysis: &Analysis, comparison: &Comparison, explanation: &Explanation) -> Vec<String> {
    let Explanation { functions, libraries, idle_delta_j, .. } = explanation;
    let largest = functions.iter().map(|function| function.difference.delta_j.abs()).fold(0.0, f64::max);
    let matters = |difference: &Difference| difference.delta_j.abs() >= WORTH_SHOWING * largest;
    let leading = functions.first().map_or(1.0, |function| function.difference.delta_j.signum());
    let (causes, offsets): (Vec<&Function>, Vec<&Function>) = functions
        .iter()
        .filter(|it| matters(&it.difference))
        .partition(|it| it.difference.delta_j.signum() == leading);
    let shown = causes.iter().take(FUNCTIONS_SHOWN).chain(offsets.iter().rev().take(OFFSETS_SHOWN));

    let mut lines = vec![String::new()];
    lines.extend(table(
        &["function", "library", "difference", "95% interval", ""],
        2..4,
        shown.map(|it| function_row(it)),
    ));
    let totals = libraries.iter().filter(|library| matters(&library.difference)).take(LIBRARIES_SHOWN);
    let mut totals: Vec<String> =
        totals.map(|it| format!("{} {}", plain(&it.name), signed_joules(it.difference.delta_j))).collect();
    if *idle_delta_j != 0.0 {
        totals.push(format!("idle power over the difference in time {}", signed_joules(*idle_delta_j)));
    }
    lines.extend([String::new(), format!("By library: {}.", totals.join(", "))]);
    for variant in
        analysis.variants.iter().filter(|it| it.name == comparison.baseline || it.name == comparison.variant)
    {
        lines.extend(variant.sampling.as_ref().map(|it| {
            let (samples, runs) = (count(it.samples as usize, "sample"), count(it.runs, "run"));
            let (unresolved, lost) = (percent(it.unresolved_share), percent(it.lost_share));
            let line = format!(
                "{}: {samples} in {runs}, {unresolved} unresolved, {lost} lost.",
                name(&variant.name)
            );
            Style::new().dim().apply_to(line).to_string()
        }));
    }
    lines
}

fn function_row(function: &Function) -> Vec<String> {
    let first_two = |shares: &[Share]| {
        shares.iter().take(2).map(|share| short(&share.name)).collect::<Vec<_>>().join(", ")
    };
    let callers = Some(first_two(&function.callers))
        .filter(|names| !names.is_empty())
        .map(|names| format!("called from {names}"));
    let inside = function
        .inside
        .first()
        .filter(|it| it.share >= 0.25)
        .map(|it| format!("{} in {}", percent(it.share), short(&it.name)));

    vec![
        short(&function.name),
        short(&function.library),
        signed_joules(function.difference.delta_j),
        interval(&function.difference),
        callers.into_iter().chain(inside).collect::<Vec<_>>().join("; "),
    ]
}

pub(super) fn note(warning: &Warning) -> Vec<String> {
    let mut lines = vec![format!("{} {}", Style::new().yellow().apply_to("Note:"), plain(&warning.message))];
    for (index, line) in warning.help.iter().flat_map(|help| help.lines()).enumerate() {
        lines.push(format!("      {}{}", if index == 0 { "Fix: " } else { "" }, plain(line)));
    }
    lines
}

/// `figures` are the columns to align to the right.
pub(super) fn table(
    header: &[&str],
    figures: std::ops::Range<usize>,
    rows: impl Iterator<Item = Vec<String>>,
) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 3));
        if figures.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let mut lines: Vec<String> = table.lines().map(|line| line.trim_end().to_owned()).collect();
    lines[0] = Style::new().dim().apply_to(&lines[0]).to_string();
    lines
}
