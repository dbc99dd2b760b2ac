//! The report for a terminal: a table, a verdict for each variant with its reasons, and what to bear in mind.

use comfy_table::{CellAlignment, Table, presets};
use console::{Style, truncate_str};
use joulediff_meter::Watts;

use super::numbers::{count, joules, mean_and_sd, percent, seconds, signed_joules};
use super::{plain, sentences};
use crate::analysis::model::{
    Analysis, Comparison, Difference, Explanation, Function, Share, Variant, Verdict,
};
use crate::store::{Kind, Warning};

const FUNCTIONS_SHOWN: usize = 6;
const OFFSETS_SHOWN: usize = 2;
const LIBRARIES_SHOWN: usize = 5;
/// A function or library is listed if its difference is at least this share of the largest.
const WORTH_SHOWING: f64 = 0.03;
const LONGEST_NAME: usize = 60;
const LONGEST_FUNCTION: usize = 44;

/// Colour follows the terminal and `NO_COLOR`, as `console` sees them.
pub(crate) fn render(analysis: &Analysis) -> String {
    let mut lines = vec![String::new()];
    lines.extend(variants(analysis));
    for comparison in &analysis.comparisons {
        lines.extend([String::new(), verdict(analysis, comparison)]);
        if let Some(explanation) = &comparison.explanation {
            lines.extend(why(analysis, comparison, explanation).into_iter().map(|line| format!("  {line}")));
        }
    }
    lines.push(String::new());
    lines.push(plain(&sentences::source(&analysis.meter)));
    if analysis.method.together {
        lines.push("The variants ran at the same time on the same CPUs, so each time includes waiting for the others.".to_owned());
    }
    lines.extend(analysis.warnings.iter().flat_map(note));
    lines.push(format!("Result: {}", plain(&analysis.result)));
    lines.iter().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
}

/// The variant's name, shortened in the middle, since commands tend to differ at their ends.
fn name(text: &str) -> String {
    let characters: Vec<char> = plain(text).chars().collect();
    match characters.len() {
        length if length > LONGEST_NAME => characters[..LONGEST_NAME / 2]
            .iter()
            .chain(&['…'])
            .chain(&characters[length + 1 - LONGEST_NAME / 2..])
            .collect(),
        _ => characters.into_iter().collect(),
    }
}

fn variants(analysis: &Analysis) -> Vec<String> {
    let energy = if analysis.meter.kind == Kind::Estimated { "estimated energy" } else { "energy" };
    let row = |variant: &Variant| {
        let repeats =
            variant.repeats.filter(|&repeats| repeats > 1.0).map(|repeats| format!(" × {repeats:.0}"));
        vec![
            name(&variant.name),
            mean_and_sd(variant.energy_j, joules),
            mean_and_sd(variant.time_s, seconds),
            variant.cpu_time_s.map_or("-".to_owned(), |cpu| seconds(cpu.mean)),
            variant.power_w.map_or("-".to_owned(), |power| Watts(power).to_string()),
            format!("{}{}", variant.runs, repeats.unwrap_or_default()),
        ]
    };
    table(
        &["variant", &format!("{energy} ± sd"), "time ± sd", "CPU time", "power", "runs"],
        1..6,
        analysis.variants.iter().map(row),
    )
}

fn verdict(analysis: &Analysis, comparison: &Comparison) -> String {
    let style = match comparison.verdict {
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
    let short = |text: &str| truncate_str(&plain(text), LONGEST_FUNCTION, "…").into_owned();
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
    let interval = function
        .difference
        .interval
        .map(|[low, high]| format!("{} to {}", signed_joules(low), signed_joules(high)));
    vec![
        short(&function.name),
        short(&function.library),
        signed_joules(function.difference.delta_j),
        interval.unwrap_or("-".to_owned()),
        callers.into_iter().chain(inside).collect::<Vec<_>>().join("; "),
    ]
}

fn note(warning: &Warning) -> Vec<String> {
    let mut lines = vec![format!("{} {}", Style::new().yellow().apply_to("Note:"), plain(&warning.message))];
    for (index, line) in warning.help.iter().flat_map(|help| help.lines()).enumerate() {
        lines.push(format!("      {}{}", if index == 0 { "Fix: " } else { "" }, plain(line)));
    }
    lines
}

/// `figures` are the columns to align to the right.
fn table(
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
