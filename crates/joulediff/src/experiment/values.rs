//! Durations and percentages as people write them.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
/// Reading faster would cost the measurement more than it tells.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(5);

/// `100ms`, `1.5s`, `2m 30s`, or a bare number of seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    parsed
        .filter(|&time| time <= LONGEST)
        .ok_or_else(|| "expected a time of up to a year, such as 500ms, 20s or 5m".to_owned())
}

pub(crate) fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected a time above zero".to_owned())
}

pub(crate) fn interval(text: &str) -> Result<Duration, String> {
    let time = Some(duration(text)?).filter(|&time| time >= SHORTEST_INTERVAL);
    time.ok_or_else(|| {
        format!("expected at least {SHORTEST_INTERVAL:?}, or reading the meter becomes the workload")
    })
}

/// `2` or `2%`, as the share 0.02.
pub(crate) fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let share = number.filter(|&number| number > 0.0 && number < 100.0).map(|number| number / 100.0);
    share.ok_or_else(|| "expected a percentage above 0 and below 100, such as 2 or 0.5%".to_owned())
}

pub(super) fn seconds<S: serde::Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn times_and_percentages_read_in_their_usual_spellings() {
        for (text, millis) in
            [("2", 2000), ("0.25", 250), ("1.5s", 1500), ("100ms", 100), (" 2m 30s", 150_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!((percent("2"), percent("0.5 %")), (Ok(0.02), Ok(0.005)));
        for text in ["", "-1", "NaN", "inf", "1e300", "soon", "1,5"] {
            assert!(duration(text).is_err() && percent(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn whatever_is_accepted_is_within_bounds(text in "[0-9.e smhdy-]{0,24}") {
            prop_assert!(duration(&text).ok().is_none_or(|time| time <= LONGEST));
        }
    }
}
