//! The page's charts. Each is drawn at a given width, so that its type stays legible on a telephone.

mod benchmarks;
mod calls;
mod differences;
mod flame;
mod history;
mod power;
mod runs;
mod svg;

pub(super) use self::benchmarks::{effort, importances, instructions, iterations, only_least_stable, widths};
pub(super) use self::calls::calls_under_power;
pub(super) use self::differences::{changes, outcomes, phases};
pub(super) use self::flame::flame;
pub(super) use self::history::timeline;
pub(super) use self::power::{density, power_over_time};
pub(super) use self::runs::{run_order, violins};
use crate::analysis::model::{Analysis, Pictures};
use crate::store::Kind;

/// The style sheet has this many colours for variants. With four shapes, that tells 28 apart.
const COLOURS: usize = 7;

/// What a chart is drawn from.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) analysis: &'a Analysis,
    pub(super) pictures: &'a Pictures,
}

impl Subject<'_> {
    /// Its place in the order drawn, which chooses its colour and its shape.
    fn place(self, variant: usize) -> usize {
        self.pictures.drawn.iter().position(|&drawn| drawn == variant).unwrap_or_default()
    }

    fn colour(self, variant: usize) -> String {
        format!("c{}", self.place(variant) % COLOURS)
    }

    fn named(self, quantity: &str) -> String {
        named(self.analysis.meter.kind, quantity)
    }

    fn energy_per_unit(self) -> String {
        let unit = crate::report::shortened(self.analysis.method.work_unit.as_deref().unwrap_or("run"), 12);
        self.named(&if self.analysis.method.above_idle {
            "above idle".to_owned()
        } else {
            format!("energy per {unit}")
        })
    }
}

/// An axis says so if its quantity is not measured, since a chart may be saved alone.
pub(super) fn named(kind: Kind, quantity: &str) -> String {
    let name = match kind {
        Kind::Measured => quantity.to_owned(),
        other => format!("{} {quantity}", other.word()),
    };
    name[..1].to_uppercase() + &name[1..]
}
