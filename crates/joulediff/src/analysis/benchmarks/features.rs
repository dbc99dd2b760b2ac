//! What goes with instability, over a whole suite (Hijdra 2024, questions 2.2 and 2.3).

use joulediff_stats::{self as stats, holm, spearman};

use super::model::{Benchmark, Correlation, Forest, Importance};
use crate::bench::FEATURES;
use crate::words::count;

pub(crate) const INSTRUCTIONS: &str = "instructions";
/// Spearman's p is rough below this.
const FEWEST_FOR_CORRELATION: usize = 10;
/// The study's number of folds, and its seed. A forest needs a benchmark for each fold.
const FOLDS: usize = 30;
const SEED: u64 = 566_784;

/// The inspected benchmarks: a row of counts, and the pooled RCIW.
pub(super) struct Counts {
    names: Vec<&'static str>,
    rows: Vec<Vec<f64>>,
    widths: Vec<f64>,
}

impl Counts {
    pub(super) fn of(benchmarks: &[Benchmark]) -> Self {
        let row = |benchmark: &Benchmark| {
            let (width, features) =
                (benchmark.own_stability()?.1.rciw?, benchmark.code.as_ref()?.features.as_ref()?);
            let counts = FEATURES.iter().map(|&name| features.get(name).map_or(0.0, |&count| count.into()));
            Some(([benchmark.instructions()?].into_iter().chain(counts).collect(), width))
        };
        let (rows, widths) = benchmarks.iter().filter_map(row).unzip();
        Self { names: [&[INSTRUCTIONS], &FEATURES[..]].concat(), rows, widths }
    }

    pub(super) fn correlations(&self) -> Vec<Correlation> {
        let of = |(column, name): (usize, &&str)| {
            correlation(
                name,
                &self.rows.iter().map(|row| row[column]).zip(self.widths.iter().copied()).collect::<Vec<_>>(),
            )
        };
        let mut all: Vec<Correlation> = self.names.iter().enumerate().filter_map(of).collect();
        let corrected = holm(&all.iter().map(|it| it.p).collect::<Vec<_>>());
        all.iter_mut().zip(corrected).for_each(|(it, p)| it.holm_p = p);
        all.sort_by(|a, b| b.rho.abs().total_cmp(&a.rho.abs()));
        all
    }

    /// It is fitted to logarithms, since widths span decades, and the few widest would otherwise be all that it saw.
    pub(super) fn forest(&self) -> Option<Forest> {
        let benchmarks = Some(self.rows.len()).filter(|&count| count > 0)?;
        let withheld =
            |r2, why: String| Some(Forest { benchmarks, r2, importances: None, withheld: Some(why) });
        if benchmarks < FOLDS {
            return withheld(
                None,
                format!("it takes {FOLDS} inspected benchmarks, and this result has {benchmarks}"),
            );
        }
        let logarithms: Vec<f64> = self.widths.iter().map(|width| width.max(1e-9).ln()).collect();
        match stats::Forest::fit(&self.rows, &logarithms, FOLDS, SEED) {
            None => withheld(
                None,
                format!("the {} do not differ in features or in RCIW", count(benchmarks, "benchmark")),
            ),
            Some(it) if it.r2 <= 0.0 => withheld(
                Some(it.r2),
                "it predicts unseen benchmarks no better than their mean does".to_owned(),
            ),
            Some(stats::Forest { importances, r2, .. }) => {
                let named = self.names.iter().zip(importances).filter(|it| it.1 > 0.0);
                let mut all: Vec<_> = named
                    .map(|(name, importance)| Importance { feature: (*name).to_owned(), importance })
                    .collect();
                all.sort_by(|a, b| b.importance.total_cmp(&a.importance));
                Some(Forest { benchmarks, r2: Some(r2), importances: Some(all), withheld: None })
            }
        }
    }
}

pub(super) fn energy_with_instructions(benchmarks: &[Benchmark]) -> Option<Correlation> {
    let pair = |it: &Benchmark| Some((it.instructions()?, it.own_stability()?.1.median_j));
    correlation(INSTRUCTIONS, &benchmarks.iter().filter_map(pair).collect::<Vec<_>>())
}

fn correlation(feature: &str, pairs: &[(f64, f64)]) -> Option<Correlation> {
    let test = spearman(pairs).filter(|_| pairs.len() >= FEWEST_FOR_CORRELATION)?;
    Some(Correlation {
        feature: feature.to_owned(),
        benchmarks: pairs.len(),
        rho: test.statistic,
        p: test.p,
        holm_p: test.p,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn importances_are_given_only_for_a_forest_that_predicts() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for (case, benchmarks, effect, want) in [
            ("planted", 40, 1.0, Ok("b")),
            ("noise", 40, 0.0, Err("no better")),
            ("few", 29, 1.0, Err("takes 30")),
        ] {
            let rows: Vec<Vec<f64>> = (0..benchmarks)
                .map(|_| (0..3).map(|_| f64::from(rng.random_range(0..6))).collect())
                .collect();
            let widths = rows.iter().map(|row| (effect * row[1] + rng.random::<f64>()).exp() / 1e3).collect();
            let forest = Counts { names: vec!["a", "b", "c"], rows, widths }.forest().unwrap();
            match (forest.importances, forest.withheld, want) {
                (Some(all), None, Ok(first)) => assert_eq!(all[0].feature, first),
                (None, Some(why), Err(words)) => assert!(why.contains(words), "{why}"),
                other => panic!("{case}: {other:?}"),
            }
        }
    }
}
