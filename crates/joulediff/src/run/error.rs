//! Why an experiment stopped early.

use crate::place::PlaceError;
use crate::store::StoreError;

const LINES_SHOWN: usize = 15;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum RunError {
    #[error("interrupted")]
    Interrupted(i32),

    /// `what` is a whole clause, such as "`sort` exited with status 2".
    #[error("{what}{}", ending_of(output))]
    #[diagnostic(help("{help}"))]
    Failed { what: String, output: String, help: String },

    #[error("--together cannot be used with the meter `{0}`")]
    #[diagnostic(help(
        "a sensor cannot tell apart variants that run at the same time; leave out --together, or use the estimate"
    ))]
    TogetherNeedsEstimate(String),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Meter(#[from] joulediff_meter::MeterError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Analysis(#[from] crate::analysis::AnalysisError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Place(#[from] PlaceError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
}

/// The last lines of `output` as a terminal would have left them.
fn ending_of(output: &str) -> String {
    let output = console::strip_ansi_codes(output);
    let lines = output.lines().filter_map(|line| line.rsplit('\r').find(|part| !part.trim().is_empty()));
    let mut last: Vec<&str> = lines.rev().take(LINES_SHOWN).collect();
    last.reverse();
    if last.is_empty() {
        String::new()
    } else {
        format!(". Its output ended with:\n    {}", last.join("\n    "))
    }
}
