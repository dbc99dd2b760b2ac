//! Tables of where a difference lies: in which phases, and in which functions.

use super::{Builder, Table, provenance, range};
use crate::analysis::model::{Analysis, Comparison, Difference, Function};
use crate::report::sentences;
use crate::words::{percent, precise, signed_joules};

const FUNCTIONS: usize = 15;
const PHASES_WITH_FUNCTIONS: usize = 12;
const FUNCTIONS_PER_PHASE: usize = 3;

impl<T> Builder<T> {
    fn difference(self, difference: impl Fn(&T) -> Difference) -> Self {
        self.figures("baseline", |it| Some(precise(difference(it).baseline_j, "J")))
            .figures("variant", |it| Some(precise(difference(it).variant_j, "J")))
            .figures("difference", |it| Some(signed_joules(difference(it).delta_j)))
            .figures("95% interval", |it| range(difference(it).interval, signed_joules))
    }
}

fn caption(what: &str, analysis: &Analysis, comparison: &Comparison) -> String {
    format!("{what}, {} against {} ({})", comparison.variant, comparison.baseline, provenance(analysis))
}

/// For a result of one variant.
pub(in crate::report) fn own_phases(analysis: &Analysis) -> Option<Table> {
    let [only] = &analysis.variants[..] else { return None };
    Builder::new(only.phases.as_ref()?)
        .text(sentences::phase_noun(analysis), |it| it.name.clone())
        .figures("energy", |it| Some(precise(it.energy_j, "J")))
        .figures("time", |it| Some(precise(it.time_s, "s")))
        .text("remark", |it| if it.resolved { "" } else { sentences::UNRESOLVED }.to_owned())
        .finish(format!("Means per phase ({})", provenance(analysis)))
}

pub(in crate::report) fn phases(
    analysis: &Analysis,
    variant: usize,
    comparison: &Comparison,
) -> Option<Table> {
    let phases = analysis.phases_in_order(variant, comparison);
    let approximate = if phases.iter().any(|it| it.approximate) { "Approximate energy" } else { "Energy" };
    Builder::new(phases)
        .text(sentences::phase_noun(analysis), |it| it.name.clone())
        .difference(|it| it.difference)
        .figures("share", |it| it.share.filter(|_| comparison.outcome.verdict.differs()).map(percent))
        .text("remark", |it| if it.resolved { "" } else { sentences::UNRESOLVED }.to_owned())
        .finish(caption(
            &format!("{approximate}{} per phase", super::above_idle(analysis)),
            analysis,
            comparison,
        ))
}

fn caller(function: &Function) -> String {
    function.callers.first().map(|caller| caller.name.clone()).unwrap_or_default()
}

/// The largest differences in either direction.
pub(in crate::report) fn functions(analysis: &Analysis, comparison: &Comparison) -> Option<Table> {
    let mut functions: Vec<&Function> = comparison.explanation.as_ref()?.functions.iter().collect();
    functions.sort_by(|a, b| b.difference.delta_j.abs().total_cmp(&a.difference.delta_j.abs()));
    Builder::new(functions.into_iter().take(FUNCTIONS))
        .text("function", |it| it.name.clone())
        .text("library", |it| it.library.clone())
        .difference(|it| it.difference)
        .text("called from", |it| caller(it))
        .finish(caption("Energy above idle per function", analysis, comparison))
}

pub(in crate::report) fn functions_per_phase(analysis: &Analysis, comparison: &Comparison) -> Option<Table> {
    let phases = comparison.phases.as_ref()?.iter().take(PHASES_WITH_FUNCTIONS);
    let rows = phases.flat_map(|phase| {
        phase.functions.iter().flatten().take(FUNCTIONS_PER_PHASE).map(move |function| (phase, function))
    });
    Builder::new(rows)
        .text(sentences::phase_noun(analysis), |it| it.0.name.clone())
        .text("function", |it| it.1.name.clone())
        .text("library", |it| it.1.library.clone())
        .difference(|it| it.1.difference)
        .finish(caption("The leading functions of the phases that differ most", analysis, comparison))
}
