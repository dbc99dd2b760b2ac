//! What the page holds below its verdicts. A section that the result has nothing for is left out.

use super::charts::{self, Subject};
use super::{Block, Section, about};
use crate::analysis::MOST_PAIRED;
use crate::analysis::model::{Comparison, Flame, Power, Trace};
use crate::analysis::nodes::Node;
use crate::report::tables::{self, Table};
use crate::report::{history, nodes, plain, shortened};
use crate::words::{percent, precise};

/// The widths at which charts are drawn. The style sheet shows one or the other.
const WIDE: f64 = 860.0;
const NARROW: f64 = 340.0;
/// More curves than this each get a chart of their own; and of more comparisons, only the first is unfolded.
pub(super) const FEW: usize = 3;

type Fill = fn(Subject) -> Vec<Block>;

pub(super) fn all(subject: Subject) -> impl Iterator<Item = Section> {
    let sections: [(_, _, Fill); 17] = [
        ("timeline", "Timeline", timeline),
        ("search", "The search", |it| present([table(history::steps(it.analysis))])),
        ("differences", "Differences", differences),
        ("nodes", "Nodes", |it| of_nodes(&it.analysis.nodes)),
        ("runs", "Runs", runs),
        ("power", "Power over time", power),
        ("density", "Power density", density),
        ("phases", "Phases", phases),
        ("functions", "Functions", functions),
        ("flames", "Flame graph", flames),
        ("calls", "Traced calls", calls),
        ("order", "Run order", order),
        ("pairs", "All pairs", pairs),
        ("tests", "Tests", tests),
        ("footprint", "Carbon and cost", footprint),
        ("machine", "Machine and plan", about::machine_and_plan),
        ("repeat", "How to repeat it", about::how_to_repeat),
    ];
    let section = move |(id, title, blocks): (_, _, Fill)| Section { id, title, blocks: blocks(subject) };
    sections.into_iter().map(section)
}

pub(super) fn chart(
    name: &'static str,
    caption: &str,
    draw: impl Fn(f64) -> Option<String>,
) -> Option<Block> {
    Some(Block::Chart { name, caption: plain(caption), wide: draw(WIDE)?, narrow: draw(NARROW)? })
}

pub(super) fn table(table: Option<Table>) -> Option<Block> {
    table.map(Block::Table)
}

pub(super) fn folded(title: &str, block: Option<Block>) -> Option<Block> {
    Some(Block::Fold { title: title.to_owned(), is_open: false, blocks: vec![block?] })
}

pub(super) fn present<const N: usize>(blocks: [Option<Block>; N]) -> Vec<Block> {
    blocks.into_iter().flatten().collect()
}

/// What `blocks` gives for each comparison that is drawn, under its own heading if there are several.
fn for_each_comparison(subject: Subject, blocks: impl Fn(usize, &Comparison) -> Vec<Block>) -> Vec<Block> {
    let drawn = subject.analysis.compared().filter(|(variant, _)| subject.pictures.drawn.contains(variant));
    let mut all: Vec<_> =
        drawn.map(|(variant, it)| (it, blocks(variant, it))).filter(|it| !it.1.is_empty()).collect();
    if subject.analysis.comparisons.len() == 1 {
        return all.pop().map(|it| it.1).unwrap_or_default();
    }
    let are_few = all.len() <= FEW;
    let fold = |(index, (it, blocks)): (usize, (&Comparison, _))| {
        let title = format!("{} against {}", shortened(&it.variant, 80), shortened(&it.baseline, 80));
        Block::Fold { title, is_open: are_few || index == 0, blocks }
    };
    all.into_iter().enumerate().map(fold).collect()
}

fn timeline(subject @ Subject { analysis, .. }: Subject) -> Vec<Block> {
    let caption = format!(
        "Each commit against {}, with intervals that all hold together at 95%. A diamond differs clearly from the commit \
         before it.",
        analysis.variants[analysis.baseline].name
    );
    present([
        chart("timeline", &caption, |width| charts::timeline(subject, width)),
        table(history::timeline(analysis)),
    ])
}

pub(super) fn of_nodes(all: &[Node]) -> Vec<Block> {
    present([table(nodes::overview(all)), table(nodes::changes(all))])
}

fn differences(subject @ Subject { analysis, .. }: Subject) -> Vec<Block> {
    if analysis.sweep.is_some() {
        return Vec::new();
    }
    let caption = format!(
        "Change against {}, with intervals that all hold together at 95%. The grey band is the margin of ±{}.",
        analysis.variants[analysis.baseline].name,
        percent(analysis.method.margin)
    );
    present([
        chart("differences", &caption, |width| charts::changes(subject, width)),
        table(tables::comparisons(analysis)),
        folded("On the other channels", table(tables::channels(analysis))),
    ])
}

/// What a chart of runs leaves out.
fn omissions(subject: Subject) -> String {
    let (drawn, thinning) = (subject.pictures.drawn.len(), subject.thinning());
    let variants = (drawn < subject.analysis.variants.len())
        .then(|| format!(" Only the first {drawn} variants are drawn."));
    variants.into_iter().chain((thinning > 1).then(|| format!(" One run in {thinning} is drawn."))).collect()
}

fn runs(subject @ Subject { analysis, .. }: Subject) -> Vec<Block> {
    let caption = format!(
        "Each point is a run, and a hollow one an outlier. The line is the median.{}",
        omissions(subject)
    );
    present([
        chart("runs", &caption, |width| charts::violins(subject, width)),
        table(tables::variants(analysis, precise)),
    ])
}

fn power(subject @ Subject { analysis, pictures }: Subject) -> Vec<Block> {
    let draw = |curves: &[&Power]| {
        let first = &analysis.variants[curves.first()?.variant];
        let mut caption = "The median of the runs, and a band that holds the middle half of them.".to_owned();
        if let Some(phase) = first.phases.iter().flatten().next().filter(|_| !analysis.has_equal_parts()) {
            let doubt = if phase.approximate { ", and are approximate" } else { "" };
            caption += &format!(" The phases are those of {}{doubt}.", first.name);
        }
        if first.repeats.is_some_and(|repeats| repeats > 1.0) {
            caption += " The work was repeated within each run.";
        }
        chart("power-over-time", &caption, |width| charts::power_over_time(subject, curves, width))
    };
    let of = |variant: usize| pictures.power.iter().find(|it| it.variant == variant);
    match pictures.power.len() {
        ..=FEW => present([draw(&pictures.power.iter().collect::<Vec<_>>())]),
        _ => for_each_comparison(subject, |variant, _| {
            present([of(variant)
                .and_then(|own| draw(&of(analysis.baseline).into_iter().chain([own]).collect::<Vec<_>>()))])
        }),
    }
}

fn density(subject: Subject) -> Vec<Block> {
    let caption =
        "The runs laid over each other. Two bands at one time are two kinds of run, which a median hides.";
    present([chart("power-density", caption, |width| charts::density(subject, width))])
}

fn phases(subject @ Subject { analysis, .. }: Subject) -> Vec<Block> {
    let mut blocks = for_each_comparison(subject, |variant, comparison| {
        let phases = comparison.phases.as_deref().unwrap_or_default();
        let remarks = [
            (analysis.has_equal_parts(), " No markers were found, so these are equal parts of each run."),
            (
                phases.iter().any(|it| it.approximate),
                " Some runs borrowed their boundaries, so it is approximate.",
            ),
            (phases.iter().any(|it| !it.resolved), " A pale bar is too short a phase to resolve."),
        ];
        let remarks: String = remarks.iter().filter(|it| it.0).map(|it| it.1).collect();
        let caption = format!(
            "{} minus {}, with a 95% interval for each phase alone.{remarks}",
            comparison.variant, comparison.baseline
        );
        present([
            chart("phases", &caption, |width| charts::phases(subject, variant, comparison, width)),
            folded("As a table", table(tables::phases(analysis, variant, comparison))),
        ])
    });
    blocks.extend(table(tables::own_phases(analysis)));
    blocks
}

fn functions(subject @ Subject { analysis, .. }: Subject) -> Vec<Block> {
    for_each_comparison(subject, |_, it| {
        present([table(tables::functions(analysis, it)), table(tables::functions_per_phase(analysis, it))])
    })
}

fn flames(subject: Subject) -> Vec<Block> {
    for_each_comparison(subject, |variant, comparison| {
        let caption = plain(&format!(
            "{} against {}. A call is as wide as its energy in both together, and its colour changes at differences of \
             5%, 20% and 50%. Click one to zoom.",
            comparison.variant, comparison.baseline
        ));
        let draw = |flame: &Flame| Block::Flame { caption, drawing: charts::flame(subject, flame) };
        present([subject.pictures.flames.iter().find(|it| it.variant == variant).map(draw)])
    })
}

fn calls(subject @ Subject { analysis, pictures }: Subject) -> Vec<Block> {
    let traces =
        analysis.traces.iter().filter(|it| it.about.obstacle.is_none() && pictures.drawn.contains(&it.index));
    let caption = "A bar is as wide as its phase in the measured runs, and as high as the time of its calls in the traced \
                   run. That time includes the tracer's own, so compare bars with each other and not with the runs.";
    let fold = |(index, trace): (usize, &Trace)| Block::Fold {
        title: format!("{} under {}", shortened(&analysis.variants[trace.index].name, 80), trace.tool.word()),
        is_open: index == 0,
        blocks: present([
            Some(Block::Text(crate::report::traces::remarks(trace).join(" "))),
            chart("calls", caption, |width| charts::calls_under_power(subject, trace, width)),
            table(tables::traces::calls(trace, 15)),
            folded("In each phase", table(tables::traces::calls_per_phase(trace))),
            folded("Set aside", table(tables::traces::set_aside(trace, 15))),
            folded("Checkpoints", table(tables::traces::checkpoints(trace))),
        ]),
    };
    traces.enumerate().map(fold).collect()
}

fn order(subject: Subject) -> Vec<Block> {
    let caption =
        format!("A slope is drift. Variants in separate blocks were not interleaved.{}", omissions(subject));
    present([
        chart("run-order", &caption, |width| charts::run_order(subject, width)),
        table(tables::outliers(subject.analysis)),
    ])
}

fn pairs(Subject { analysis, .. }: Subject) -> Vec<Block> {
    let remark = match analysis.pairs.as_deref() {
        None => Some(format!("Pairs are given for up to {MOST_PAIRED} variants.")),
        Some([_]) => Some("With two variants, the one pair is the difference above.".to_owned()),
        Some(_) => None,
    };
    let list = table(tables::pairs(analysis));
    let list =
        if analysis.variants.len() > FEW + 1 { folded("With intervals and tests", list) } else { list };
    present([remark.map(Block::Text), table(tables::matrix(analysis)), list])
}

fn tests(Subject { analysis, .. }: Subject) -> Vec<Block> {
    let mut blocks =
        present([tables::tests, tables::shapes, tables::stability].map(|make| table(make(analysis))));
    if !blocks.is_empty() && !analysis.comparisons.is_empty() {
        let early = if analysis.method.interval == "confidence-sequence" {
            ", and they do not allow for stopping early"
        } else {
            ""
        };
        blocks.insert(
            0,
            Block::Text(format!(
                "These are the figures that papers ask for. The verdict rests on none of them{early}."
            )),
        );
    }
    blocks
}

fn footprint(Subject { analysis, .. }: Subject) -> Vec<Block> {
    let boundary =
        analysis.footprint.iter().map(|it| Block::Text(format!("Boundary: {}", plain(&it.boundary))));
    tables::footprint(analysis).into_iter().map(Block::Table).chain(boundary).collect()
}
