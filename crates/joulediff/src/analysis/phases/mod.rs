//! Splitting runs into phases that correspond across variants. The cuts of a run span its whole window, so its
//! phases always sum to its total.

pub(super) mod alignment;
mod layout;
mod markers;
mod sieve;
#[cfg(test)]
mod tests;

use regex::Regex;

use self::layout::Evidence;
pub(super) use self::layout::Layout;
use self::markers::Finder;
pub(crate) use self::sieve::Sieve;
use crate::store::{LogLine, Phasing, Warning};

pub(super) const DEFAULT_PARTS: u32 = 5;

/// Lays out runs of these lengths. `lines_of` is asked for each run's output once, in turn.
pub(super) fn lay_out<E>(
    phasing: &Phasing,
    windows: &[i64],
    mut lines_of: impl FnMut(usize) -> Result<Vec<LogLine>, E>,
) -> Result<(Layout, Vec<Warning>), E> {
    if let Some(parts) = phasing.parts {
        return Ok((Layout::equal_parts(parts.clamp(1, 1_000), windows), Vec::new()));
    }
    let pattern = phasing.pattern.as_deref().and_then(|pattern| Regex::new(pattern).ok());
    let by_pattern = pattern.is_some();
    let (mut finder, mut first) = (Finder::new(pattern), Vec::new());
    for (run, &window) in windows.iter().enumerate() {
        let mut lines = lines_of(run)?;
        lines.retain(|line| {
            (0..=window).contains(&line.time_ns) && phasing.from.is_none_or(|from| from == line.stream)
        });
        finder.add(&lines);
        if run == 0 {
            first = lines;
        }
    }

    // Progress lines come on a timer, and one can be unique by chance. They serve only if nothing else does.
    let all = finder.marks();
    let lasting = all.iter().filter(|mark| by_pattern || !mark.transient).cloned().collect();
    let matched = all.len();
    let try_with =
        |marks| Layout::from_marks(&Evidence { marks, windows, lines: &first, by_pattern }, phasing.marker);
    let layout = try_with(lasting).or_else(|| try_with(all));

    let mut warnings = Vec::new();
    if let Some(name) = finder.irregular.first() {
        let message = format!(
            "Markers that some runs lack are left out: {} in all, such as `{name}`.",
            finder.irregular.len()
        );
        warnings.push(
            Warning::new("markers-missing", message)
                .with_help("let the pattern's group match only text that every run prints"),
        );
    }
    if by_pattern && layout.is_none() {
        let (message, help) = match matched {
            0 => (
                "The phase pattern matches no line that every run prints",
                "the pattern is tried on each line, without its colours",
            ),
            _ => (
                "The phase markers do not divide the run: they all came at its start or its end",
                "if they pass through a pipe, make its last program flush each line, as with `stdbuf -oL`",
            ),
        };
        warnings
            .push(Warning::new("no-markers", format!("{message}, so equal parts are used.")).with_help(help));
    }
    Ok((layout.unwrap_or_else(|| Layout::equal_parts(DEFAULT_PARTS, windows)), warnings))
}
