//! The reports of a result of `bench`. Its page is with the other, in `page`.

pub(super) mod sentences;
pub(super) mod tables;

use console::Style;

use super::{Report, gate, latex, markdown, nodes, page, plain, terminal};
use crate::analysis::benchmarks::model::SuiteAnalysis;
use crate::analysis::gate::Gate;
use crate::store::{BenchmarkFailure, Warning};

/// Of a failure's output, in the terminal.
const LINES_SHOWN: usize = 6;

impl Report for SuiteAnalysis {
    fn terminal(&self) -> String {
        let mut lines = Vec::new();
        for table in
            [tables::overview(self), tables::comparisons(self), nodes::overview(&self.nodes)].iter().flatten()
        {
            lines.push(String::new());
            lines.extend(terminal::shared_table(table));
        }
        lines.extend(sentences::findings(self).iter().flat_map(|it| terminal::finding(it, 9)));
        lines.extend(self.failures.first().map(|_| String::new()));
        lines.extend(passed_over(&self.failures, &[]));
        lines.push(String::new());
        lines.extend(terminal::ending(
            &sentences::basis(self),
            &self.warnings,
            &self.result,
            self.page.as_deref(),
        ));
        lines.extend(self.gate.iter().flat_map(|it| terminal::finding(&gate::finding(it), 9)));
        terminal::indented(&lines)
    }

    fn page(&self) -> Option<String> {
        Some(page::benchmarks::render(self))
    }

    fn note_page(&mut self, path: String) {
        self.page = Some(path);
    }

    fn markdown(&self) -> String {
        let (findings, basis, tables) =
            (sentences::findings(self), sentences::basis(self), tables::all(self));
        match &self.gate {
            Some(gate) => gate::summary(gate, &findings, &basis, &self.warnings, &tables),
            None => markdown::document(&findings, &basis, &self.warnings, &tables, None),
        }
    }

    fn latex(&self) -> String {
        latex::document(sentences::basis(self), &self.warnings, &tables::all(self))
    }

    fn gate(&self) -> Option<&Gate> {
        self.gate.as_ref()
    }
}

/// Lines for a terminal on what gives no figures.
pub(crate) fn passed_over(failures: &[BenchmarkFailure], warnings: &[Warning]) -> Vec<String> {
    let mut lines = Vec::new();
    for failure in failures {
        lines.push(format!(
            "{} `{}` {}.",
            Style::new().red().apply_to("Failed:"),
            plain(&failure.name),
            plain(&failure.detail)
        ));
        lines.extend(
            gist(failure).into_iter().take(LINES_SHOWN).map(|line| format!("        {}", plain(line))),
        );
    }
    lines.extend(warnings.iter().flat_map(terminal::note));
    lines
}

/// A failure's output from where it tells what went wrong.
fn gist(failure: &BenchmarkFailure) -> Vec<&str> {
    let lines: Vec<&str> = failure.output.lines().filter(|line| !line.trim().is_empty()).collect();
    let start = lines.iter().position(|line| line.starts_with("error") || line.contains("panicked at"));
    let from = lines[start.unwrap_or(lines.len().saturating_sub(2))..].iter().copied();
    from.take_while(|line| !line.starts_with("note: run with") && !line.starts_with("stack backtrace"))
        .collect()
}
