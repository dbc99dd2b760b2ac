//! `demo`: an ordinary plan, on programs that every Linux has.

use std::time::Duration;

use clap::{Arg, Args};

use super::options::Measuring;
use super::reporting::Reporting;
use super::{Ending, measure, output};
use crate::experiment::{Effort, Explain, Hooks, Plan, Program, Variant};

/// Lines like those of a web server's log, out of order.
const MAKE_TEXT: &str = r#"seq -f 'GET /shop/item/%.0f' 500000 | shuf > "$JOULEDIFF_SCRATCH/lines.txt""#;
const SORT: &str = r#"sort --parallel=1 -o /dev/null "$JOULEDIFF_SCRATCH/lines.txt""#;

#[derive(Args)]
#[command(mut_args = with_own_defaults)]
pub(super) struct Demo {
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    pub(super) reporting: Reporting,
}

fn with_own_defaults(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "min_rounds" => flag.help("Run at least N rounds [default: 10]"),
        "max_rounds" => flag.help("Run at most N rounds"),
        "time_budget" => {
            flag.help("Start no round for the verdict that would end later than this [default: 25s]")
        }
        _ => flag,
    }
}

impl Demo {
    pub(super) fn run(&self) -> miette::Result<Ending> {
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
        self.measuring.apply_to(&mut plan);
        measure::run(plan, &self.measuring, &self.reporting)
    }
}
