//! What is taken from a run's output once its window has closed: the lines worth keeping, and its figures.

use joulediff_meter::Timestamp;
use regex::Regex;

use crate::analysis::phases::Sieve;
use crate::experiment::{Combine, Figure};
use crate::place::Output;
use crate::secrets::Secrets;
use crate::store::{LogLine, Stream};

pub(super) struct Transcript<'a> {
    pub(super) lines: Vec<LogLine>,
    /// Whether lines that could have mattered were lost to a limit.
    pub(super) is_cut: bool,
    start: Timestamp,
    pattern: Option<Regex>,
    secrets: &'a Secrets,
}

/// A figure as it is gathered from the output.
pub(super) struct Tally<'a> {
    figure: &'a Figure,
    count: u32,
    sum: f64,
    last: f64,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(start: Timestamp, pattern: Option<&str>, secrets: &'a Secrets) -> Self {
        Self {
            lines: Vec::new(),
            is_cut: false,
            start,
            pattern: pattern.and_then(|it| Regex::new(it).ok()),
            secrets,
        }
    }

    /// Shows every line to `tallies`, and keeps lines if there is a `stream` to keep them under.
    pub(super) fn read(&mut self, output: &mut Output, stream: Option<Stream>, tallies: &mut [&mut Tally]) {
        let Some(spool) = output.spool.take() else { return };
        let mut sieve = Sieve::new(self.pattern.as_ref(), self.secrets);
        let is_whole = spool.lines(|line| {
            tallies.iter_mut().for_each(|tally| tally.take(&line.text));
            let Some(stream) = stream else { return };
            if let Some(text) = sieve.keep(&line.text) {
                self.lines.push(LogLine {
                    time_ns: line.at.0 as i64 - self.start.0 as i64,
                    stream,
                    text,
                    transient: line.transient,
                });
            }
        });
        self.is_cut |= !is_whole || sieve.has_overflowed;
        self.lines.sort_by_key(|line| line.time_ns);
    }
}

impl<'a> Tally<'a> {
    pub(super) fn of(figure: &'a Figure) -> Self {
        Self { figure, count: 0, sum: 0.0, last: 0.0 }
    }

    fn take(&mut self, line: &str) {
        let Figure::Printed { pattern, .. } = self.figure else { return };
        for value in pattern.0.captures_iter(line).filter_map(|found| number(found.get(1)?.as_str())) {
            (self.count, self.sum, self.last) = (self.count + 1, self.sum + value, value);
        }
    }

    /// The figure for doing the work once, or else the pattern that gave none that is `acceptable`.
    pub(super) fn value(&self, repeats: u32, acceptable: fn(f64) -> bool) -> Result<f64, String> {
        let (pattern, value) = match self.figure {
            Figure::Stated(value) => return Ok(*value),
            Figure::Printed { pattern, combine: Combine::Last } => (pattern, self.last),
            Figure::Printed { pattern, combine: Combine::Sum } => (pattern, self.sum / f64::from(repeats)),
            Figure::Printed { pattern, combine: Combine::Mean } => {
                (pattern, self.sum / f64::from(self.count))
            }
        };
        if self.count > 0 && acceptable(value) { Ok(value) } else { Err(pattern.0.as_str().to_owned()) }
    }
}

/// Commas that each have three digits after them group thousands; any other is a decimal comma.
fn number(text: &str) -> Option<f64> {
    let text = text.replace(['_', '\'', ' ', '\u{a0}', '\u{202f}'], "");
    let whole = text.split('.').next()?;
    let is_grouped = whole.contains(',')
        && !whole.starts_with("0,")
        && whole.split(',').skip(1).all(|group| group.len() == 3);
    let plain = if is_grouped || !text.contains(',') {
        text.replace(',', "")
    } else {
        text.replace('.', "").replace(',', ".")
    };
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_programs_print_them() {
        for (text, want) in [
            ("1200", 1200.0),
            ("1,234,567.5", 1_234_567.5),
            ("12,5", 12.5),
            ("0,125", 0.125),
            ("1.234,5", 1234.5),
            ("1e3", 1000.0),
        ] {
            assert_eq!(number(text), Some(want), "{text}");
        }
        assert_eq!((number("nan"), number("1,2,3"), number("")), (None, None, None));
    }
}
