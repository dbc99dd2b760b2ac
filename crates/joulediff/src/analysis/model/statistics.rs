//! The classical statistics, for those who look. No verdict rests on them.

use joulediff_stats::Test;
use serde::Serialize;

use super::Outcome;

/// Of one variant's energies, per unit of work if there is one.
#[derive(Debug, Serialize)]
pub(crate) struct Statistics {
    pub(crate) shapiro_wilk: Option<Statistic>,
    pub(crate) dagostino_pearson: Option<Statistic>,
    pub(crate) harrell_davis_median_j: Option<f64>,
    pub(crate) harrell_davis_quartiles_j: Option<[f64; 2]>,
    /// Maritz and Jarrett's.
    pub(crate) median_interval_j: Option<[f64; 2]>,
    pub(crate) rciw: Option<f64>,
    pub(crate) rmad: Option<f64>,
    pub(crate) pearson_with_time: Option<Statistic>,
    pub(crate) spearman_with_time: Option<Statistic>,
    pub(crate) spearman_with_order: Option<Statistic>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Statistic {
    pub(crate) statistic: f64,
    pub(crate) p: f64,
}

impl From<Test> for Statistic {
    fn from(Test { statistic, p, .. }: Test) -> Self {
        Self { statistic, p }
    }
}

/// Of two variants. The paired tests are for runs that came in rounds.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Tests {
    #[serde(flatten)]
    pub(crate) p: PValues,
    pub(crate) cohens_d: Option<f64>,
    pub(crate) cliffs_delta: Option<f64>,
    pub(crate) vargha_delaney_a12: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct PValues {
    pub(crate) welch_p: Option<f64>,
    pub(crate) mann_whitney_p: Option<f64>,
    pub(crate) paired_t_p: Option<f64>,
    pub(crate) wilcoxon_p: Option<f64>,
}

/// Of all variants at once.
#[derive(Debug, Serialize)]
pub(crate) struct OverallTests {
    pub(crate) kruskal_wallis: Option<Statistic>,
}

/// Any two variants. All pairs share one error rate, so an interval is wider than that of a comparison.
#[derive(Debug, Serialize)]
pub(crate) struct Pair {
    pub(crate) baseline: String,
    pub(crate) variant: String,
    #[serde(flatten)]
    pub(crate) outcome: Outcome,
    pub(crate) tests: Tests,
    /// Corrected for the number of pairs.
    pub(crate) holm: PValues,
}

/// A run that counts.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Sample {
    pub(crate) run: String,
    /// Per unit of work if there is one.
    pub(crate) energy_j: f64,
    /// Relative to its variant's median.
    pub(crate) from_median: Option<f64>,
    #[serde(skip)]
    pub(crate) is_outlier: bool,
    /// Sorts the runs of all variants as they were made, as far as that is known.
    #[serde(skip)]
    pub(crate) order: (i64, i64),
    #[serde(skip)]
    pub(crate) started_ms: Option<i64>,
}
