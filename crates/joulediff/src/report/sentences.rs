//! The findings in words, for every kind of report.

use super::numbers::{count, percent, signed_joules, signed_percent};
use super::plain;
use crate::analysis::model::{Comparison, Function, Meter, Method, PhaseChange, Proof, Verdict};
use crate::store::Kind;

/// More rounds than this are not worth a number.
const HOPELESS: usize = 10_000;
/// An interval that holds both zero and this tells nothing.
const WIDEST_SHOWN: f64 = 100.0;

pub(super) fn verdict(comparison: &Comparison, method: &Method, variant: &str, baseline: &str) -> String {
    let confidence = percent(method.confidence);
    let energy =
        method.work_unit.as_ref().map_or("energy".to_owned(), |unit| format!("energy per {}", plain(unit)));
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
    let range = match high > WIDEST_SHOWN {
        true => "the interval is still too wide to show".to_owned(),
        false => format!("{confidence}: {} to {}", signed_percent(low), signed_percent(high)),
    };
    match comparison.verdict {
        Verdict::More => {
            format!(
                "{variant} uses {} more {energy} than {baseline} ({confidence}: {} to {}).",
                percent(change),
                percent(low),
                percent(high)
            )
        }
        Verdict::Less => {
            format!(
                "{variant} uses {} less {energy} than {baseline} ({confidence}: {} to {}).",
                percent(-change),
                percent(-high),
                percent(-low)
            )
        }
        Verdict::Same => format!(
            "{variant} uses the same {energy} as {baseline}, to within {} ({range}).",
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

/// The phases that carry most of the difference.
pub(super) fn whereabouts(phases: &[PhaseChange], are_parts: bool) -> Option<String> {
    let main = phases
        .iter()
        .take(3)
        .filter(|phase| phase.resolved)
        .filter_map(|phase| Some((&phase.name, phase.share.filter(|&share| share >= 0.1)?)));
    let part = |(name, share)| match are_parts {
        true => format!("at {name} of the run {}", percent(share)),
        false => format!("{name} {}", percent(share)),
    };
    let parts: Vec<String> = main.map(part).collect();
    (!parts.is_empty()).then(|| format!("{} of the difference", parts.join(", ")))
}

pub(super) fn cause(function: &Function) -> String {
    let caller =
        function.callers.first().map(|caller| format!(", called from {}", caller.name)).unwrap_or_default();
    let doubt = if function.difference.is_clear() { "" } else { "; but this could be noise" };
    format!(
        "{} ({}) {}{caller}{doubt}",
        function.name,
        function.library,
        signed_joules(function.difference.delta_j)
    )
}

pub(super) fn proof(proof: &Proof) -> String {
    if let Some(obstacle) = &proof.obstacle {
        return format!("not possible: {obstacle}");
    }
    let Some(share) = proof.gap_closed else { return "begun, but no round of it is complete".to_owned() };
    let change = match &proof.replacement {
        Some(library) => format!("preloading {library}"),
        None => format!("replacing {} alone", proof.function.as_deref().unwrap_or_default()),
    };
    let range = match proof.interval {
        Some([low, high]) => format!("95%: {} to {}", percent(low), percent(high)),
        None => format!("too noisy to bound in {}", count(proof.rounds, "round")),
    };
    let control = proof
        .control_gap_closed
        .filter(|_| proof.control_interval.is_some_and(|[low, high]| low > 0.0 || high < 0.0));
    let control = control.map(|share| {
        format!("; a library that does nothing removes {}, which is not counted", percent(share))
    });
    format!(
        "{change} in {} removes {} of the difference ({range}){}",
        proof.replaced_in,
        percent(share),
        control.unwrap_or_default()
    )
}
