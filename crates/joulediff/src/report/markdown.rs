//! The report in Markdown, with GitHub's tables.

use super::tables::Table;
use super::{Finding, plain, sentences};
use crate::store::Warning;

pub(super) fn document(
    findings: &[Finding],
    basis: &[String],
    warnings: &[Warning],
    tables: &[Table],
    footnote: Option<&str>,
) -> String {
    let mut blocks = self::findings(findings);
    blocks.extend(basis.iter().map(|sentence| escaped(sentence)));
    blocks.push(notes(warnings));
    blocks.extend(tables.iter().map(table));
    blocks.extend(footnote.map(escaped));
    joined(&blocks)
}

/// Paragraphs, without the empty ones.
pub(super) fn joined(blocks: &[String]) -> String {
    let blocks: Vec<&str> =
        blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty()).collect();
    blocks.join("\n\n") + "\n"
}

pub(super) fn findings(findings: &[Finding]) -> Vec<String> {
    // A reason without a label goes on from the one before.
    let item = |label: &mut &str, (own, text): &(&'static str, String)| {
        *label = if own.is_empty() { label } else { own };
        Some(format!("- {label}: {}\n", escaped(text)))
    };
    let blocks = |it: &Finding| {
        [format!("**{}**", escaped(it.sentence.trim())), it.reasons.iter().scan("", item).collect()]
    };
    findings.iter().flat_map(blocks).collect()
}

pub(super) fn notes(warnings: &[Warning]) -> String {
    sentences::notes(warnings).iter().map(|note| format!("- Note: {}\n", escaped(&note.message))).collect()
}

pub(super) fn table(table: &Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text = format!("{}.\n\n", escaped(&table.caption));
    text += &row(table.columns.iter().map(|column| escaped(&column.name)).collect());
    text +=
        &row(table.columns.iter().map(|it| if it.has_figures { "--:" } else { ":--" }.to_owned()).collect());
    text.extend(
        table.rows().into_iter().map(|cells| row(cells.into_iter().map(|it| escaped(it.1)).collect())),
    );
    text
}

/// For the middle of a line. None starts with users' text.
pub(super) fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' => format!("\\{character}"),
        _ => character.to_string(),
    };
    plain(text).chars().map(escape).collect()
}
