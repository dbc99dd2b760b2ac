//! Tables of carbon and cost.

use joulediff_meter::with_prefix;

use super::{Builder, Table, provenance, range};
use crate::analysis::footprint::Amount;
use crate::analysis::model::Analysis;
use crate::words::amount;

/// Per unit of work, and then per year.
pub(in crate::report) fn footprint(analysis: &Analysis) -> Vec<Table> {
    let Some(footprint) = &analysis.footprint else { return Vec::new() };
    let (unit, given) = (&footprint.unit, &footprint.assumptions);
    let cost = given.currency.as_ref().map_or("cost".to_owned(), |currency| format!("cost in {currency}"));
    let energy = |kwh: f64| with_prefix(kwh * 1e3, "Wh");
    let per_unit = Builder::new(&footprint.variants)
        .text("variant", |it| it.name.clone())
        .figures("energy", |it| it.energy_kwh.map(energy))
        .figures("operational CO2e", |it| it.operational_g.map(mass))
        .figures("embodied CO2e", |it| it.embodied_g.map(mass))
        .figures("SCI", |it| it.sci_g.map(mass))
        .figures(&cost, |it| it.cost.map(amount))
        .finish(format!("Per {unit} ({})", provenance(analysis)));

    let signed = |value: f64, write: &dyn Fn(f64) -> String| {
        format!("{}{}", if value > 0.0 { "+" } else { "" }, write(value))
    };
    let bounded = |it: Amount, write: &dyn Fn(f64) -> String| {
        let range = range(it.interval, |end| signed(end, write)).map(|range| format!(" ({range})"));
        format!("{}{}", signed(it.delta, write), range.unwrap_or_default())
    };
    let kilograms = |value: f64| mass(value * 1e3);
    let yearly = Builder::new(&footprint.yearly)
        .text("variant", |it| it.variant.clone())
        .figures("energy (95%)", |it| Some(bounded(it.energy_kwh, &energy)))
        .figures("operational CO2e", |it| it.operational_kg.map(|it| bounded(it, &kilograms)))
        .figures("embodied CO2e", |it| it.embodied_kg.map(|it| signed(it, &kilograms)))
        .figures(&cost, |it| it.cost.map(|it| bounded(it, &amount)))
        .finish(format!(
            "Against {}, for one {unit} {} times a year ({})",
            analysis.variants[analysis.baseline].name,
            amount(given.units_per_year.unwrap_or_default()),
            provenance(analysis)
        ));
    per_unit.into_iter().chain(yearly).collect()
}

fn mass(grams: f64) -> String {
    if grams.abs() >= 999_500.0 { format!("{} t", amount(grams / 1e6)) } else { with_prefix(grams, "g") }
}
