//! The differential flame graph, with callers above their callees.
//!
//! Each call is an `svg` of its own, placed in percent, which clips its label at any width. The page's script zooms
//! by moving them.

use std::fmt::Write;

use super::Subject;
use super::svg::escaped;
use crate::analysis::model::{Call, Flame};
use crate::report::shortened;
use crate::words::{joules, signed_joules};

const ROW: usize = 19;
const LEGEND: usize = 46;
const LONGEST_NAME: usize = 100;
/// A call gets a stronger colour at each of these differences, as shares of its energy in the costlier variant.
const STEPS: [f64; 3] = [0.05, 0.2, 0.5];

pub(in crate::report::page) fn flame(subject: Subject, Flame { calls, .. }: &Flame) -> String {
    let height = LEGEND + ROW * (1 + calls.iter().map(|call| call.depth).max().unwrap_or_default());
    let mut svg = format!(
        r#"<svg width="100%" height="{height}" role="group" aria-label="A differential flame graph">"#
    );
    let _ = write!(svg, r#"<text class="axis" y="12">{} (J)</text>"#, subject.named("energy above idle"));
    for (index, class) in ["less3", "less2", "less1", "even", "more1", "more2", "more3"].iter().enumerate() {
        let _ =
            write!(svg, r#"<rect class="{class}" x="{}" y="22" width="20" height="14"/>"#, 76 + 21 * index);
    }
    svg += r#"<text class="soft" y="33">uses less</text><text class="soft" x="230" y="33">uses more</text>"#;
    for call @ Call { name, depth, start, width, joules: [before, after] } in calls {
        let name = escaped(&shortened(name, LONGEST_NAME));
        let figures =
            format!("{}, from {} to {}", signed_joules(after - before), joules(*before), joules(*after));
        let _ = write!(
            svg,
            r#"<svg class="call {}" x="{:.4}%" y="{}" width="{:.4}%" height="{}"><title>{name}: {figures}</title><rect width="100%" height="100%"/><text x="4" y="13">{name}</text></svg>"#,
            class(call),
            start * 100.0,
            LEGEND + depth * ROW,
            width * 100.0,
            ROW - 1,
        );
    }
    svg + "</svg>"
}

fn class(&Call { joules: [before, after], .. }: &Call) -> String {
    let share = (after - before).abs() / before.abs().max(after.abs());
    match STEPS.iter().filter(|&&step| share >= step).count() {
        0 => "even".to_owned(),
        strength => format!("{}{strength}", if after > before { "more" } else { "less" }),
    }
}
