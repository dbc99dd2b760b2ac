//! The findings in words, for every kind of report. Names are given already made safe for it.

use super::numbers::{count, percent, signed_percent};
use crate::analysis::model::{Comparison, Meter, Method, Verdict};
use crate::store::Kind;

/// More rounds than this are not worth a number.
const HOPELESS: usize = 10_000;

pub(super) fn verdict(comparison: &Comparison, method: &Method, variant: &str, baseline: &str) -> String {
    let confidence = percent(method.confidence);
    let Some(change) = comparison.change else {
        return format!("No verdict on {variant} against {baseline}: no round has a figure for both.");
    };
    let Some([low, high]) = comparison.interval else {
        let rounds = count(comparison.rounds, "round");
        let seen = signed_percent(change);
        return format!(
            "Undecided: {variant} is at {seen} against {baseline}, but an interval takes more than {rounds}."
        );
    };
    let range = format!("{confidence}: {} to {}", signed_percent(low), signed_percent(high));
    match comparison.verdict {
        Verdict::More => {
            format!(
                "{variant} uses {} more energy than {baseline} ({confidence}: {} to {}).",
                percent(change),
                percent(low),
                percent(high)
            )
        }
        Verdict::Less => {
            format!(
                "{variant} uses {} less energy than {baseline} ({confidence}: {} to {}).",
                percent(-change),
                percent(-high),
                percent(-low)
            )
        }
        Verdict::Same => format!(
            "{variant} uses the same energy as {baseline}, to within {} ({range}).",
            percent(method.margin)
        ),
        Verdict::Undecided => {
            let outlook = match comparison.more_rounds.filter(|&more| more <= HOPELESS) {
                Some(more) => format!("About {} would settle it.", count(more, "more round")),
                None => "At this level of noise, no practical number of rounds would settle it.".to_owned(),
            };
            format!(
                "Undecided: {variant} is at {} against {baseline} ({range}). {outlook}",
                signed_percent(change)
            )
        }
    }
}

pub(super) fn source(meter: &Meter) -> String {
    match meter.kind {
        Kind::Measured => format!("Measured by {}, channel {}: {}.", meter.name, meter.channel, meter.covers),
        Kind::Estimated => {
            format!("Estimated, not measured (channel {}): from {}.", meter.channel, meter.covers)
        }
    }
}
