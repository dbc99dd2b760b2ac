//! Dates and times in any of the usual spellings.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use regex::{Captures, Regex};

use crate::import::error::{Flaw, quoted};
use crate::patterns::compile;

pub(in crate::import) const SECOND: i64 = 1_000_000_000;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let zone = r"(?<utc>z|utc|gmt)?(?:(?<sign>[+-])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?";
    compile(&format!(
        r"([0-9]{{1,2}}):([0-9]{{2}})(?::([0-9]{{2}})(?:[.,]([0-9]+))?)?\s*(?<half>[ap]m)?\s*{zone}"
    ))
});
static COMPACT: LazyLock<Regex> = LazyLock::new(|| compile(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)"));
static WORD: LazyLock<Regex> = LazyLock::new(|| compile("[0-9]+|[a-z]+"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::import) struct Moment {
    /// Since 1970. A time without a zone is counted as if it were UTC.
    pub(in crate::import) nanos: i64,
    pub(in crate::import) has_zone: bool,
}

impl Moment {
    /// From a count of units, each of `unit` nanoseconds; or from a Unix time, whose size shows its own unit.
    /// `None` beyond about a century either way.
    pub(in crate::import) fn of_count(count: f64, unit: i64) -> Option<Self> {
        let unit = match count {
            1e18.. => 1,
            1e15.. => 1_000,
            1e12.. => 1_000_000,
            1e9.. => SECOND,
            _ => unit,
        };
        // A float as large as a Unix time in seconds holds no finer than microseconds.
        let grain = if count.abs() >= 1e9 { 1e3 } else { 1.0 };
        let fraction = ((count.fract() * unit as f64 / grain).round() * grain) as i64;
        Self::within_range((count as i64).checked_mul(unit)?.checked_add(fraction)?, true)
    }

    /// Whether it is a date, which is any from September 2001 on, and not a time since some start.
    pub(in crate::import) fn is_date(self) -> bool {
        self.nanos >= 1_000_000_000_000_000_000
    }

    /// The range leaves room to add and subtract any two.
    fn within_range(nanos: i64, has_zone: bool) -> Option<Self> {
        (nanos.unsigned_abs() < 1 << 62).then_some(Self { nanos, has_zone })
    }
}

/// How one file writes dates.
#[derive(Clone, Copy, Default)]
pub(in crate::import) struct Dates(pub(in crate::import) Option<DateOrder>);

impl Dates {
    /// Takes note of a date that can be read in one order only.
    pub(in crate::import) fn learn(&mut self, text: &str) {
        let readings =
            [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| parse(text, order).map(|_| order));
        if let (None, [Some(order), None] | [None, Some(order)]) = (self.0, readings) {
            self.0 = Some(order);
        }
    }

    /// `None` if `text` is no date.
    pub(in crate::import) fn read(self, text: &str) -> Result<Option<Moment>, Flaw> {
        if let Some(order) = self.0 {
            return Ok(parse(text, order));
        }
        match (parse(text, DateOrder::DayFirst), parse(text, DateOrder::MonthFirst)) {
            (Some(one), Some(other)) if one != other => Err(Flaw::new(
                format!(
                    "{} could have its day or its month first, and nothing else in the file says which",
                    quoted(text)
                ),
                "say which with --dates day-first or --dates month-first",
            )),
            (one, other) => Ok(one.or(other)),
        }
    }
}

fn parse(text: &str, order: DateOrder) -> Option<Moment> {
    let text = text.to_lowercase();
    let text = COMPACT.replace(&text, "$1-$2-$3 $4:$5:$6");
    let clock = CLOCK.captures(&text);
    let (year, month, day) = date(&CLOCK.replace(&text, " "), order)?;
    let midnight = humantime::parse_rfc3339(&format!("{year:04}-{month:02}-{day:02}T00:00:00Z")).ok()?;
    let midnight = i64::try_from(midnight.duration_since(UNIX_EPOCH).ok()?.as_nanos()).ok()?;
    let has_zone = clock.as_ref().is_some_and(|it| it.name("utc").or(it.name("sign")).is_some());
    Moment::within_range(midnight.checked_add(clock.map_or(Some(0), |clock| time_of_day(&clock))?)?, has_zone)
}

/// Year, month and day. Words that are not months, such as days of the week, are passed over.
fn date(text: &str, order: DateOrder) -> Option<(u32, u32, u32)> {
    let words: Vec<&str> = WORD.find_iter(text).map(|word| word.as_str()).collect();
    let named = (1..).zip(MONTHS).find(|(_, name)| words.iter().any(|word| word.starts_with(name)));
    let numbers: Vec<u32> = words.iter().filter_map(|word| word.parse().ok()).collect();
    let full = |year: u32| if year < 100 { year + 2000 } else { year };
    // Dates with dots have the day first wherever they are used.
    let is_day_first = order == DateOrder::DayFirst || text.contains('.');
    match (named, &numbers[..]) {
        (Some((month, _)), &[year @ (1000..), day] | &[day, year]) => Some((full(year), month, day)),
        (None, &[year @ (1000..), month, day]) => Some((year, month, day)),
        (None, &[day, month, year]) if is_day_first => Some((full(year), month, day)),
        (None, &[month, day, year]) => Some((full(year), month, day)),
        _ => None,
    }
}

/// Nanoseconds since midnight UTC.
fn time_of_day(clock: &Captures) -> Option<i64> {
    let number =
        |found: Option<regex::Match>| found.and_then(|it| it.as_str().parse::<i64>().ok()).unwrap_or(0);
    let [hour, minute, second] = [1, 2, 3].map(|group| number(clock.get(group)));
    let hour = clock.name("half").map_or(hour, |half| hour % 12 + if half.as_str() == "pm" { 12 } else { 0 });
    let sign = if clock.name("sign").is_some_and(|sign| sign.as_str() == "-") { -1 } else { 1 };
    let offset = sign * (number(clock.name("hours")) * 60 + number(clock.name("minutes")));
    let fraction: i64 = format!("{:0<9.9}", clock.get(4).map_or("", |it| it.as_str())).parse().ok()?;
    (hour < 24 && minute < 60 && second <= 60)
        .then_some(((hour * 60 + minute - offset) * 60 + second) * SECOND + fraction)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_moment_reads_the_same_in_every_spelling() {
        for text in [
            "2024-03-12T13:31:51Z",
            "2024-03-12 14:31:51.000+01:00",
            "2024/03/12 13:31:51,0",
            "12.03.2024 13:31:51",
            "Tue, 12 Mar 2024 08:01:51 -0530",
            "Tue Mar 12 13:31:51 2024",
            "March 12th, 2024 1:31:51 PM",
            "12-Mar-24 13:31:51 UTC",
            "20240312T133151",
        ] {
            assert_eq!(Dates(None).read(text).unwrap().unwrap().nanos, 1_710_250_311_000_000_000, "{text}");
        }
        for text in ["", "soon", "2024-02-30", "2024-03-12 25:00", "1.5", "9999-01-01"] {
            assert_eq!(Dates(None).read(text), Ok(None), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_date_goes_by_the_others_or_is_refused() {
        let mut dates = Dates(None);
        assert!(dates.read("03/12/2024 13:31").unwrap_err().help.contains("--dates"));
        dates.learn("03/13/2024");
        assert_eq!(dates.read("03/12/2024 13:31"), Dates(None).read("2024-03-12 13:31"));
    }

    proptest! {
        #[test]
        fn a_written_moment_reads_back(nanos in 0..4_000_000_000_000_000_000u64) {
            let text = humantime::format_rfc3339_nanos(UNIX_EPOCH + std::time::Duration::from_nanos(nanos)).to_string();
            prop_assert_eq!(Dates(None).read(&text), Ok(Some(Moment { nanos: nanos as i64, has_zone: true })));
        }

        #[test]
        fn whatever_is_accepted_is_in_range(text in "[0-9]{1,5}[/.-][0-9]{1,3}[/.-][0-9]{1,11}[ T0-9:.,+zé-]{0,30}") {
            prop_assert!(Dates(None).read(&text).ok().flatten().is_none_or(|it| it.nanos.unsigned_abs() < 1 << 62));
        }
    }
}
