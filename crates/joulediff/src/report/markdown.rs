//! The report in Markdown, with GitHub's tables.

use super::tables::{self, Table};
use super::{plain, sentences};
use crate::analysis::model::Analysis;

pub(crate) fn render(analysis: &Analysis) -> String {
    let mut blocks = Vec::new();
    for comparison in &analysis.comparisons {
        let verdict =
            sentences::verdict(comparison, &analysis.method, &comparison.variant, &comparison.baseline);
        blocks.push(format!("**{}**", escaped(verdict.trim())));
        let findings = sentences::findings(analysis, comparison);
        blocks.push(findings.iter().map(|(label, text)| format!("- {label}: {}\n", escaped(text))).collect());
    }
    blocks.extend(sentences::basis(analysis).iter().map(|sentence| escaped(sentence)));
    blocks.push(
        sentences::notes(analysis)
            .iter()
            .map(|note| format!("- Note: {}\n", escaped(&note.message)))
            .collect(),
    );
    blocks.extend(tables::all(analysis).iter().map(table));
    blocks.extend(analysis.footprint.iter().map(|footprint| escaped(&footprint.boundary)));
    let blocks: Vec<&str> =
        blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty()).collect();
    blocks.join("\n\n") + "\n"
}

fn table(table: &Table) -> String {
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
fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' => format!("\\{character}"),
        _ => character.to_string(),
    };
    plain(text).chars().map(escape).collect()
}
