//! What the formats with a header share: finding their values, as the file spells them.

use std::io::BufRead;

use crate::import::Spelling;
use crate::import::error::{Flaw, quoted};
use crate::import::text::{Dates, Moment, Numbers, Rows, SECOND, Text};

/// A line that may be a header.
pub(in crate::import) struct Heading {
    pub(super) line: u64,
    pub(super) separator: u8,
    pub(super) keys: Vec<String>,
}

impl Heading {
    pub(super) fn column(&self, key: &str) -> Option<usize> {
        self.keys.iter().position(|own| own == key)
    }

    pub(super) fn too_wide<R: BufRead>(&self, rows: &Rows<R>) -> Flaw {
        let problem = format!("it has {} cells, and the header has {}", rows.filled_width(), self.keys.len());
        let help = "put a cell that holds the separator in quotes; with decimal commas, separate cells by semicolons";
        Flaw::new(problem, help).at(rows.line)
    }
}

/// The rows below a header.
pub(super) struct Sheet<R> {
    pub(super) rows: Rows<R>,
    numbers: Numbers,
    dates: Dates,
}

/// Looks over the first rows of these columns of `numbers` and `times`, and then stands on the header.
pub(super) fn open(
    text: Text,
    heading: &Heading,
    spelling: Spelling,
    numbers: &[usize],
    times: &[usize],
) -> Result<Sheet<impl BufRead + use<>>, Flaw> {
    let (mut known, mut dates) = (Numbers::new(spelling.decimal, heading.separator), Dates(spelling.dates));
    let mut head = text.head_rows(heading.separator);
    head.skip_to(heading.line)?;
    let (mut open, mut has_dates) = (numbers.to_vec(), false);
    while (has_dates && dates.0.is_none() || !open.is_empty()) && head.advance()? {
        if head.filled_width() > heading.keys.len() || head.width() < 2 {
            continue;
        }
        open.retain(|&column| !known.learn(column, head.cell(column)));
        for &column in times {
            if is_date(head.cell(column)) {
                has_dates = true;
                dates.learn(&head.text(column));
            } else {
                known.learn(column, head.cell(column));
            }
        }
    }
    let mut rows = text.into_rows(heading.separator);
    rows.skip_to(heading.line)?;
    Ok(Sheet { rows, numbers: known, dates })
}

/// Whether it has a clock, or marks that no number has.
fn is_date(cell: &[u8]) -> bool {
    let count = |wanted: fn(&u8) -> bool| cell.iter().filter(|byte| wanted(byte)).count();
    let has_dotted_year =
        count(|&it| it == b'.') == 2 && cell.iter().rev().position(|&it| it == b'.') == Some(4);
    count(|it| b":/".contains(it)) > 0
        || count(|&it| it == b'-') > 1
        || count(u8::is_ascii_alphabetic) > 2
        || has_dotted_year
}

impl<R: BufRead> Sheet<R> {
    #[inline]
    pub(super) fn number(&self, column: usize, unit: &str) -> Result<Option<f64>, Flaw> {
        self.numbers.read(column, self.rows.cell(column), unit).map_err(|flaw| flaw.at(self.rows.line))
    }

    /// A date, a time such as `1:02:03.5`, or a count as for [`Moment::of_count`]. `None` if it is
    /// none of them.
    pub(super) fn moment(&self, column: usize, unit: i64) -> Result<Option<Moment>, Flaw> {
        let (text, line) = (self.rows.text(column), self.rows.line);
        let count = match self.number(column, "s") {
            Ok(count) => count,
            Err(flaw) if flaw.help.contains("--decimal") => return Err(flaw),
            Err(_) => {
                return Ok(self.dates.read(&text).map_err(|flaw| flaw.at(line))?.or_else(|| elapsed(&text)));
            }
        };
        if count.is_some_and(|count| count >= 1e9) && text.find(['e', 'E']).is_some_and(|digits| digits < 10)
        {
            let problem =
                format!("the time {} has lost its last digits, as it does in a spreadsheet", quoted(&text));
            return Err(
                Flaw::new(problem, "use the original file, or save the column with all its digits").at(line)
            );
        }
        Ok(count.and_then(|count| Moment::of_count(count, unit)))
    }
}

fn elapsed(text: &str) -> Option<Moment> {
    let parts: Vec<f64> =
        text.split(':').map(|part| part.replace(',', ".").parse().ok()).collect::<Option<_>>()?;
    let seconds = parts.iter().fold(0.0, |seconds, part| seconds * 60.0 + part);
    Moment::of_count(seconds, SECOND).filter(|_| matches!(parts.len(), 2 | 3) && seconds >= 0.0)
}
