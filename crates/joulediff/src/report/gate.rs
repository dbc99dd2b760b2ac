//! The gate in words, and its summary for a pull request.

use super::tables::{self, Builder, Table};
use super::{Finding, markdown, plain, sentences};
use crate::analysis::gate::{Check, Gate, Status};
use crate::analysis::model::Analysis;
use crate::store::Warning;
use crate::words::{count, listed, percent};

/// GitHub takes a comment of 65,536 characters.
const LONGEST_SUMMARY: usize = 60_000;
const MOST_ROWS: usize = 20;
const MOST_EXPLAINED: usize = 5;

pub(super) fn finding(gate: &Gate) -> Finding {
    let name = |it: &Check| super::shortened(&it.variant, 80);
    let (names, limit) = (listed(gate.deciding().map(name)), percent(gate.limit));
    let (class, sentence) = match gate.status {
        Status::Pass => ("less", format!("The gate passed: no rise in energy is above {limit}.")),
        Status::Fail => ("more", format!("The gate failed: energy rose by more than {limit} in {names}.")),
        Status::Undecided => (
            "level",
            format!(
                "The gate is undecided: a rise of more than {limit} is neither shown nor ruled out in {names}."
            ),
        ),
    };
    let advice = match gate.deciding().all(|it| it.change.is_some()) {
        true => "measure more rounds, or on a quieter machine",
        false => "mend what gave no figure",
    };
    let reasons = (gate.status == Status::Undecided).then(|| ("next", advice.to_owned()));
    Finding { class, sentence, reasons: reasons.into_iter().collect() }
}

fn checks(gate: &Gate) -> Option<Table> {
    let word = |it: &&Check| match it.status {
        Status::Pass => "pass",
        Status::Undecided => "undecided",
        Status::Fail => "fail",
    };
    let cut =
        (gate.checks.len() > MOST_ROWS).then(|| format!("; the worst {MOST_ROWS} of {}", gate.checks.len()));
    Builder::new(gate.checks.iter().take(MOST_ROWS))
        .text("variant", |it| super::shortened(&it.variant, 80))
        .text("against", |it| super::shortened(it.baseline.as_deref().unwrap_or_default(), 80))
        .figures("change", |it| it.change.map(tables::change))
        .figures("95% interval", |it| tables::range(it.interval, tables::change))
        .text("gate", |it| word(it).to_owned())
        .finish(format!(
            "Energy against a limit of {}{}",
            tables::change(gate.limit),
            cut.unwrap_or_default()
        ))
}

/// For the worst that did not pass: the verdict with its phase and function, or what it takes to learn them.
pub(super) fn causes(analysis: &Analysis, gate: &Gate) -> Vec<Finding> {
    let cause = |check: &Check| {
        let comparison = analysis.comparisons.iter().find(|it| it.variant == check.variant)?;
        let mut finding = sentences::finding(analysis, comparison);
        let whereabouts = match comparison.phases.iter().flatten().next() {
            Some(phase) if !phase.resolved && !analysis.has_equal_parts() => {
                format!(
                    "probably {}, which is {}; give it more to do, or lower --interval",
                    plain(&phase.name),
                    sentences::UNRESOLVED
                )
            }
            Some(_) => "no phase stands out".to_owned(),
            None => "not known: measure with --phases to find the phase".to_owned(),
        };
        for (label, text) in
            [("where", whereabouts), ("why", "not known: the result has no samples of functions".to_owned())]
        {
            if check.status == Status::Fail && finding.reasons.iter().all(|it| it.0 != label) {
                finding.reasons.push((label, text));
            }
        }
        Some(finding)
    };
    gate.checks.iter().filter(|it| it.status != Status::Pass).take(MOST_EXPLAINED).filter_map(cause).collect()
}

/// The outcome and its causes, and then, folded away, as many of the `tables` as a comment has room for.
pub(super) fn summary(
    gate: &Gate,
    causes: &[Finding],
    basis: &[String],
    warnings: &[Warning],
    tables: &[Table],
) -> String {
    let mut blocks = vec![format!("### {}", markdown::escaped(&plain(&finding(gate).sentence)))];
    blocks.extend(checks(gate).as_ref().map(markdown::table));
    blocks.extend(markdown::findings(causes));
    blocks.extend(basis.iter().map(|sentence| markdown::escaped(sentence)));
    let (mut room, mut left_out) = (LONGEST_SUMMARY.saturating_sub(blocks.iter().map(String::len).sum()), 0);
    blocks.push("<details><summary>Notes and figures</summary>".to_owned());
    for block in [markdown::notes(warnings)].into_iter().chain(tables.iter().map(markdown::table)) {
        match room.checked_sub(block.len() + 1) {
            Some(rest) => {
                room = rest;
                blocks.push(block);
            }
            None => left_out += 1,
        }
    }
    blocks.extend((left_out > 0).then(|| format!("The HTML report has {} more.", count(left_out, "table"))));
    blocks.push("</details>".to_owned());
    markdown::joined(&blocks)
}
