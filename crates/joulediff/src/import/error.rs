//! What can be wrong with an import, and what is only worth a warning.

use crate::analysis::AnalysisError;
use crate::interrupt::Interrupted;
use crate::store::{StoreError, Warning};

const LONGEST_QUOTE: usize = 60;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum ImportError {
    #[error("{problem}")]
    Input {
        problem: String,
        #[help]
        help: String,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Choice(#[from] AnalysisError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl ImportError {
    pub(super) fn new(problem: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Input { problem: problem.into(), help: help.into() }
    }
}

/// Why one file cannot be read.
#[derive(Debug, PartialEq)]
pub(super) struct Flaw {
    pub(super) line: Option<u64>,
    pub(super) problem: String,
    pub(super) help: String,
}

impl Flaw {
    pub(super) fn new(problem: impl Into<String>, help: impl Into<String>) -> Self {
        Self { line: None, problem: problem.into(), help: help.into() }
    }

    pub(super) fn at(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    pub(super) fn in_file(self, file: &str) -> ImportError {
        ImportError::new(format!("{}: {}", place(file, self.line), self.problem), self.help)
    }
}

impl From<std::io::Error> for Flaw {
    fn from(cause: std::io::Error) -> Self {
        Self::new(format!("cannot read it: {cause}"), "check the path and its permissions")
    }
}

/// The warnings about one file.
pub(super) struct Notes {
    pub(super) file: String,
    pub(super) warnings: Vec<Warning>,
}

impl Notes {
    pub(super) fn new(file: String) -> Self {
        Self { file, warnings: Vec::new() }
    }

    pub(super) fn add(&mut self, code: &str, line: Option<u64>, what: &str, help: Option<&str>) {
        let warning = Warning::new(code, format!("{}: {what}.", place(&self.file, line)));
        self.warnings.push(Warning { help: help.map(str::to_owned), ..warning });
    }

    pub(super) fn cut_off(&mut self, line: u64) {
        self.add("cut-off", Some(line), "the last line is cut off, and is left out", None);
    }

    pub(super) fn perhaps_cut_off(&mut self, line: u64) {
        let what =
            "the file may be cut off, as its last line has no end and a short last cell. The line is kept";
        self.add("cut-off", Some(line), what, None);
    }

    pub(super) fn clock_stepped(&mut self, line: u64) {
        self.add(
            "clock-stepped",
            Some(line),
            "the clock went back. This step is taken to have lasted no time",
            None,
        );
    }

    /// Gives the `lines` that held no data.
    pub(super) fn skipped(&mut self, lines: &[u64]) {
        let what = match lines.len() {
            0 => return,
            1 => "this line is not a row of data, and is left out".to_owned(),
            count => format!("this line and {} more are not rows of data, and are left out", count - 1),
        };
        self.add("lines-skipped", Some(lines[0]), &what, None);
    }
}

fn place(file: &str, line: Option<u64>) -> String {
    line.map_or(file.to_owned(), |line| format!("{file}, line {line}"))
}

/// A piece of a file, for a message.
pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", console::truncate_str(text, LONGEST_QUOTE, "…"))
}
