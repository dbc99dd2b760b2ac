//! A result in the forms that other tools read. docs/export.md describes them.

mod benchmarks;
mod calls;
mod energibridge;
mod folded;
mod single;
mod tables;

use std::io;

pub(crate) use self::benchmarks::{features, samples};
pub(crate) use self::calls::calls;
pub(crate) use self::energibridge::write_folder;
pub(crate) use self::folded::write_folded;
pub(crate) use self::single::write_single;
pub(crate) use self::tables::{functions, phases, readings, runs};
use crate::analysis::{AnalysisError, choose};
use crate::store::{Header, Phasing, RunSummary, Series, Store, StoreError};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum ExportError {
    #[error("the result has no {what}")]
    Nothing {
        what: &'static str,
        #[help]
        help: &'static str,
    },
    #[error(transparent)]
    Write(#[from] io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Analysis(#[from] AnalysisError),
}

const NOT_SAMPLED: ExportError =
    ExportError::Nothing { what: "sampled runs", help: "measure with --explain" };
const NO_READINGS: ExportError = ExportError::Nothing {
    what: "readings over time",
    help: "export its runs instead, which have the totals",
};

impl From<csv::Error> for ExportError {
    fn from(error: csv::Error) -> Self {
        Self::Write(match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })
    }
}

/// The part of a result to export.
pub(crate) struct Selection<'a> {
    store: &'a Store,
    header: Header,
    /// The main one first.
    channels: Vec<usize>,
    variant: Option<usize>,
    phasing: Option<Phasing>,
}

impl<'a> Selection<'a> {
    /// All channels and variants, unless one is named.
    pub(crate) fn new(
        store: &'a Store,
        channel: Option<&str>,
        variant: Option<&str>,
        phasing: Option<Phasing>,
    ) -> Result<Self, AnalysisError> {
        let header = store.header()?;
        let channels = match channel {
            Some(_) => vec![choose("channel", channel, &header.channel_names())?],
            None => (0..header.channels.len()).collect(),
        };
        let variant = variant.map(|_| choose("variant", variant, &header.variants)).transpose()?;
        Ok(Self { store, header, channels, variant, phasing })
    }

    /// Those of `runs` that are `wanted` and selected, by variant and round.
    fn among<'r>(&self, runs: &'r [RunSummary], wanted: impl Fn(&RunSummary) -> bool) -> Vec<&'r RunSummary> {
        let is_selected = |variant: usize| {
            variant < self.header.variants.len() && self.variant.is_none_or(|it| it == variant)
        };
        let mut runs: Vec<_> =
            runs.iter().filter(|run| wanted(run) && is_selected(run.slot.variant)).collect();
        runs.sort_by_key(|run| (run.slot.variant, run.slot.round));
        runs
    }
}

/// The times of a run's readings, with its window's ends in place of those beyond them. None if it has only a total.
fn times_within(series: &Series, window_ns: i64) -> Vec<i64> {
    let inner = series.points().iter().map(|point| point.0).filter(|&time| 0 < time && time < window_ns);
    [0].into_iter().chain(inner).chain([window_ns]).filter(|_| !series.points().is_empty()).collect()
}

/// Whether a spreadsheet would take `text` for a formula, or would once it had lost its apostrophes.
fn needs_guard(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Users' text for a cell. An apostrophe keeps a spreadsheet from running it.
fn guarded(text: &str) -> String {
    format!("{}{text}", if needs_guard(text) { "'" } else { "" })
}

pub(crate) fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_guarded_name_is_no_formula_and_comes_back_whole(name in "['=+@a-]{0,5}") {
            let cell = guarded(&name);
            prop_assert!(!cell.starts_with(['=', '+', '-', '@']));
            prop_assert_eq!(unguarded(&cell), &name);
        }
    }
}
