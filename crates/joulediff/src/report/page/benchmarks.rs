//! The page of a result of `bench`.

use super::sections::{chart, folded, of_nodes, present, table};
use super::{Block, Page, Section, about, charts};
use crate::analysis::benchmarks::model::SuiteAnalysis;
use crate::report::benchmarks::{sentences, tables};
use crate::report::tables::Table;
use crate::report::{plain, shortened};
use crate::store::BenchmarkFailure;
use crate::words::{brief, count, listed, percent};

type Fill = fn(&SuiteAnalysis) -> Vec<Block>;

pub(in crate::report) fn render(analysis: &SuiteAnalysis) -> String {
    let mut packages: Vec<String> = analysis
        .variants
        .iter()
        .filter_map(|it| it.origin.package.as_deref().map(|it| shortened(it, 40)))
        .collect();
    packages.dedup();
    let sections: [(_, _, Fill); 9] = [
        ("failures", "Failures", failures),
        ("differences", "Differences", differences),
        ("nodes", "Nodes", |it| of_nodes(&it.nodes)),
        ("stability", "Stability", stability),
        ("iterations", "Iterations", iterations),
        ("effort", "How long to measure", effort),
        ("why", "Why unstable", why),
        ("machine", "Machine and plan", machine),
        ("repeat", "How to repeat it", repeat),
    ];
    let title = match packages.is_empty() {
        true => "Energy of NOP loops".to_owned(),
        false => format!("Energy of the benchmarks of {}", listed(packages)),
    };
    let sections =
        sections.into_iter().map(|(id, title, blocks)| Section { id, title, blocks: blocks(analysis) });
    Page::html(
        title,
        analysis.meter.kind,
        analysis.gate.iter().map(crate::report::gate::finding).chain(sentences::findings(analysis)).collect(),
        &sentences::basis(analysis),
        &analysis.warnings,
        sections,
    )
}

/// A large suite's table would push the charts out of sight.
fn folded_if_long(title: &str, rows: Option<Table>) -> Option<Block> {
    if rows.as_ref()?.rows().len() > 25 { folded(title, table(rows)) } else { table(rows) }
}

fn failures(analysis: &SuiteAnalysis) -> Vec<Block> {
    let fold = |it: &BenchmarkFailure| Block::Fold {
        title: plain(&format!("{} {}", it.name, it.detail)),
        is_open: analysis.failures.len() <= super::sections::FEW,
        blocks: vec![Block::Code(it.output.lines().map(plain).collect::<Vec<_>>().join("\n"))],
    };
    analysis.failures.iter().map(fold).collect()
}

fn differences(analysis: &SuiteAnalysis) -> Vec<Block> {
    let (margin, rows) =
        (analysis.method.margin, || analysis.comparisons.iter().map(|it| (&*it.variant, it.outcome)));
    let caption = format!(
        "Each interval rests on the iterations' medians. The grey band is the margin of ±{}.",
        percent(margin)
    );
    let name = charts::named(analysis.meter.kind, "change in energy");
    present([
        chart("differences", &caption, |width| charts::outcomes(rows(), margin, &name, width)),
        table(tables::comparisons(analysis)),
        table(tables::stability_changes(analysis)),
    ])
}

fn stability(analysis: &SuiteAnalysis) -> Vec<Block> {
    let caption = format!(
        "The width of the median's 95% interval, over the median. Pooling the samples, as the study does, misses what \
         differs between processes. A benchmark is stable if both lie in the grey band.{}",
        charts::only_least_stable(analysis)
    );
    present([
        chart("stability", &caption, |width| charts::widths(analysis, width)),
        folded_if_long("Every benchmark", tables::overview(analysis)),
        folded("Medians and intervals", table(tables::details(analysis))),
        folded("Spread, outliers and plans", table(tables::spreads(analysis))),
    ])
}

fn iterations(analysis: &SuiteAnalysis) -> Vec<Block> {
    let caption = format!("Each point is the median of one process.{}", charts::only_least_stable(analysis));
    present([chart("iterations", &caption, |width| charts::iterations(analysis, width))])
}

fn effort(analysis: &SuiteAnalysis) -> Vec<Block> {
    let caption =
        "The median over the benchmarks of the pooled RCIW, from the first samples of the first iterations.";
    present([
        chart("effort", caption, |width| charts::effort(analysis, width)),
        table(tables::grid(analysis)),
        folded("Outliers at each effort", table(tables::fences(analysis))),
    ])
}

fn why(analysis: &SuiteAnalysis) -> Vec<Block> {
    let energy = analysis.suite.energy_with_instructions.as_ref();
    let energy = energy
        .map(|it| format!(" Instructions go with energy at a rho of {:+.2}.", it.rho))
        .unwrap_or_default();
    let caption = format!("Each point is a benchmark, and a hollow one has a known cause.{energy}");
    let forest = analysis.suite.forest.as_ref().map(|it| {
        Block::Text(format!(
            "A random forest on {} gives {}. What goes with instability need not cause it, and the benchmarks of one \
             crate are much alike.",
            count(it.benchmarks, "benchmark"),
            sentences::forest(it).1
        ))
    });
    present([
        folded_if_long("Known causes", tables::causes(analysis)),
        chart("instructions", &caption, |width| charts::instructions(analysis, width)),
        table(tables::correlations(analysis)),
        forest,
        chart(
            "importances",
            "Each feature's share of the variance that the forest's splits remove.",
            |width| charts::importances(&tables::main_importances(analysis)?, width),
        ),
        folded("Each benchmark's features", table(tables::features(analysis))),
    ])
}

fn machine(SuiteAnalysis { machine, meter, method, variants, .. }: &SuiteAnalysis) -> Vec<Block> {
    let protocol = method.protocol;
    let mut versions: Vec<String> = variants.iter().filter_map(|it| it.origin.criterion.clone()).collect();
    versions.sort();
    versions.dedup();
    let own = [
        (
            "Samples",
            Some(format!("{} of {} in each process", protocol.samples, brief(protocol.sample_time_s, "s"))),
        ),
        ("Warm-up", Some(brief(protocol.warm_up_s, "s"))),
        (
            "Builds",
            Some(
                if protocol.rebuild { "one for each iteration" } else { "one for all iterations" }.to_owned(),
            ),
        ),
        ("Compiler", Some(method.compilers.join(", ")).filter(|it| !it.is_empty())),
        ("Criterion", Some(versions.join(", ")).filter(|it| !it.is_empty())),
        ("Seed", method.seed.map(|seed| seed.to_string())),
    ];
    vec![about::facts(machine, meter, own)]
}

fn repeat(analysis: &SuiteAnalysis) -> Vec<Block> {
    let result = shell_words::quote(&analysis.result);
    let command = analysis.command.as_deref().map(|arguments| about::again(arguments, analysis.method.seed));
    present([
        command.as_ref().map(|_| Block::Text("To measure again, in the same order:".to_owned())),
        command.map(Block::Code),
        Some(Block::Text("To get every sample, and every feature, as CSV:".to_owned())),
        Some(Block::Code(format!("joulediff export {result} samples\njoulediff export {result} features"))),
    ])
}
