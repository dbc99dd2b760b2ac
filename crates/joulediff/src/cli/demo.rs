//! `demo`: an ordinary plan, on programs that every Linux has.

use std::time::Duration;

use super::options::Measuring;
use super::reporting::Reporting;
use super::{Ending, measure, output};
use crate::experiment::{Effort, Explain, Hooks, Plan, Program, Variant};

/// Lines like those of a web server's log, out of order.
const MAKE_TEXT: &str = r#"seq -f 'GET /shop/item/%.0f' 500000 | shuf > "$JOULEDIFF_SCRATCH/lines.txt""#;
const SORT: &str = r#"sort --parallel=1 -o /dev/null "$JOULEDIFF_SCRATCH/lines.txt""#;

pub(super) fn run(measuring: &Measuring, reporting: &Reporting) -> miette::Result<Ending> {
    output::say(
        "Sorting 500,000 lines with `sort`, under LC_ALL=C and under LC_ALL=C.UTF-8. The order is the same.",
    );

    let variant = |locale: &str| Variant {
        name: locale.to_owned(),
        work: Program::in_shell(&format!("LC_ALL={locale} {SORT}")),
        hooks: Hooks { setup: Some(Program::in_shell(MAKE_TEXT)), ..Hooks::default() },
        ..Variant::default()
    };
    let mut plan = Plan {
        name: "demo".to_owned(),
        variants: vec![variant("C"), variant("C.UTF-8")],

        effort: Effort {
            min_rounds: Some(10),
            budget: Some(Duration::from_secs(25)),
            explain: Some(Explain::default()),
            ..Effort::default()
        },
        ..Plan::default()
    };
    plan.protocol.warmup = 1;
    measuring.apply_to(&mut plan);
    measure::run(plan, measuring, reporting)
}
