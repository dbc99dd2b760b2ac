//! The machines of a merged result, in words and in tables.

use super::tables::{self, Builder, Table};
use crate::analysis::nodes::Node;
use crate::words::{count, listed};

const MOST_ROWS: usize = 100;
/// With up to this many comparisons, each has a column in the table of nodes.
const MOST_COLUMNS: usize = 2;

pub(super) fn sentence(nodes: &[Node]) -> Option<String> {
    nodes.first()?;
    let (rounds, names) = (nodes.iter().map(|it| it.rounds).sum(), nodes.iter().map(|it| it.name.clone()));
    Some(format!(
        "Merged: {} from {} ({}).",
        count(rounds, "round"),
        count(nodes.len(), "node"),
        listed(names)
    ))
}

fn cut(rows: usize) -> String {
    if rows > MOST_ROWS { format!("; the first {MOST_ROWS} of {rows}") } else { String::new() }
}

pub(super) fn overview(nodes: &[Node]) -> Option<Table> {
    let compared = &nodes.get(1)?.comparisons;
    let mut table = Builder::new(nodes.iter().take(MOST_ROWS))
        .text("node", |it| it.name.clone())
        .figures("rounds", |it| Some(it.rounds.to_string()))
        .figures("level", |it| it.level.map(tables::change));
    for (index, comparison) in compared.iter().enumerate().filter(|_| compared.len() <= MOST_COLUMNS) {
        let name = format!("change in {}", super::shortened(&comparison.variant, 24));
        table = table.figures(&name, |it| it.comparisons[index].outcome.change.map(tables::change));
    }
    table
        .figures("CPUs", |it| it.machine.cpus.map(|cpus| cpus.to_string()))
        .text("processor", |it| it.machine.processor.clone().unwrap_or_default())
        .text("kernel", |it| it.machine.kernel.clone().unwrap_or_default())
        .finish(format!(
            "The nodes; a level is the energy of the same work against that over all rounds{}",
            cut(nodes.len())
        ))
}

pub(super) fn changes(nodes: &[Node]) -> Option<Table> {
    let compared = nodes.get(1)?.comparisons.len();
    let rows = (0..compared).flat_map(|index| nodes.iter().map(move |node| (node, &node.comparisons[index])));
    Builder::new(rows.take(MOST_ROWS))
        .text("variant", |it| it.1.variant.clone())
        .text("node", |it| it.0.name.clone())
        .outcome(|it| it.1.outcome)
        .finish(format!(
            "Each node's own rounds, with an interval for that row alone{}",
            cut(compared * nodes.len())
        ))
}
