//! Writing figures with as many digits as they deserve.

use std::time::Duration;

use joulediff_meter::with_prefix;

use crate::analysis::model::Spread;

pub(super) fn joules(value: f64) -> String {
    with_prefix(value, "J")
}

pub(super) fn signed_joules(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, joules(value))
}

/// A number without a unit of ours.
pub(super) fn amount(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995, 0.09995].into_iter().filter(|&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}

/// A thousand seconds are not a kilosecond to anyone.
pub(super) fn seconds(value: f64) -> String {
    if value.abs() >= 999.5 { format!("{value:.0} s") } else { with_prefix(value, "s") }
}

pub(super) fn mean_and_sd(spread: Option<Spread>, unit: fn(f64) -> String) -> String {
    match spread {
        Some(Spread { mean, sd: Some(sd), .. }) if mean > 0.0 => {
            format!("{} ± {}", unit(mean), percent(sd / mean))
        }
        Some(Spread { mean, .. }) => unit(mean),
        None => "-".to_owned(),
    }
}

/// A share as a percentage, to about two significant digits.
pub(super) fn percent(share: f64) -> String {
    let value = share * 100.0;
    let decimals = [9.95, 0.095].into_iter().filter(|&limit| value != 0.0 && value.abs() < limit).count();
    format!("{value:.decimals$}%")
}

pub(super) fn signed_percent(share: f64) -> String {
    format!("{}{}", if share > 0.0 { "+" } else { "" }, percent(share))
}

/// To the second, or to the minute if it is long.
pub(crate) fn rounded(time: Duration) -> String {
    let step = if time.as_secs() < 600 { 1 } else { 60 };
    let seconds = time.as_secs_f64().ceil() as u64;
    humantime::format_duration(Duration::from_secs(seconds.div_ceil(step).saturating_mul(step))).to_string()
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_percentages_keep_their_digits() {
        for (share, want) in
            [(0.0, "0%"), (0.00042, "0.04%"), (-0.0086, "-0.9%"), (0.0996, "10%"), (2.06, "206%")]
        {
            assert_eq!(percent(share), want);
        }
    }
}
