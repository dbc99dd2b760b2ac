//! The analysis of a result of `bench`. Serialised, it is the `--json` document that docs/json.md describes: fields may
//! be added, but none renamed, removed or given another meaning. Figures are for one call of a routine.

use serde::Serialize;

use crate::analysis::IdlePower;
use crate::analysis::gate::Gate;
use crate::analysis::model::{Meter, Outcome, Spread};
use crate::analysis::nodes::Node;
use crate::store::{
    BenchmarkFailure, BenchmarkRecord, Inspection, Machine, SampleMethod, SamplingProtocol, Warning,
};

#[derive(Debug, Serialize)]
pub(crate) struct SuiteAnalysis {
    pub(crate) format: u32,
    pub(crate) result: String,
    /// Where the HTML page was written, if it was.
    #[serde(skip)]
    pub(crate) page: Option<String>,
    pub(crate) meter: Meter,
    pub(crate) method: Method,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idle: Option<IdlePower>,
    pub(crate) machine: Machine,
    pub(crate) variants: Vec<Benchmark>,
    pub(crate) failures: Vec<BenchmarkFailure>,
    pub(crate) suite: Suite,
    pub(crate) comparisons: Vec<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gate: Option<Gate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) nodes: Vec<Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) against: Option<Against>,
    pub(crate) warnings: Vec<Warning>,
    #[serde(skip)]
    pub(crate) command: Option<Vec<String>>,
}

impl SuiteAnalysis {
    /// The projects' benchmarks that have figures, least stable first.
    pub(crate) fn ranked(&self) -> Vec<(&Benchmark, &Stability)> {
        let mut all: Vec<_> = self.variants.iter().filter_map(Benchmark::own_stability).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.1.rank));
        all
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Method {
    pub(crate) confidence: f64,
    pub(crate) margin: f64,
    pub(crate) threshold: f64,
    pub(crate) above_idle: bool,
    pub(crate) seed: Option<u64>,
    #[serde(flatten)]
    pub(crate) protocol: SamplingProtocol,
    pub(crate) compilers: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Benchmark {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) origin: BenchmarkRecord,
    /// Its iterations.
    pub(crate) runs: usize,
    pub(crate) excluded_runs: usize,
    pub(crate) samples: usize,
    pub(crate) method: Option<SampleMethod>,
    pub(crate) flat: Option<bool>,
    /// The mean, with any set-up.
    pub(crate) sample_time_s: Option<f64>,
    /// These two are over the iterations' medians.
    pub(crate) energy_j: Option<Spread>,
    pub(crate) time_s: Option<Spread>,
    pub(crate) power_w: Option<f64>,
    pub(crate) stability: Option<Stability>,
    /// Absent if it was not inspected.
    #[serde(flatten)]
    pub(crate) code: Option<Inspection>,
}

impl Benchmark {
    pub(crate) fn is_nop(&self) -> bool {
        self.origin.package.is_none()
    }

    /// `None` for a NOP loop, which is no part of the suite's statistics.
    pub(crate) fn own_stability(&self) -> Option<(&Self, &Stability)> {
        self.stability.as_ref().filter(|_| !self.is_nop()).map(|it| (self, it))
    }

    pub(crate) fn instructions(&self) -> Option<f64> {
        self.code.as_ref()?.instructions
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Stability {
    /// Harrell and Davis's, of all samples.
    pub(crate) median_j: f64,
    /// The same, of each iteration.
    pub(crate) iterations_j: Vec<f64>,
    /// For the mean of those.
    pub(crate) interval_j: Option<[f64; 2]>,
    /// The study's, of all samples pooled.
    pub(crate) rciw: Option<f64>,
    pub(crate) iteration_rciw: Option<f64>,
    pub(crate) rmad: Option<f64>,
    pub(crate) first_sample_difference: Option<f64>,
    pub(crate) normality_p: Option<f64>,
    pub(crate) outlier_samples: usize,
    /// By both widths; `None` if there is one iteration.
    pub(crate) stable: Option<bool>,
    /// By the pooled one alone, as the study judges.
    pub(crate) stable_pooled: Option<bool>,
    /// From 1 for the most stable of the projects' benchmarks.
    pub(crate) rank: Option<usize>,
    pub(crate) outlier: Option<Outlier>,
    pub(crate) cheapest_plan: Option<Plan>,
    /// The pooled RCIW for each of the suite's counts of iterations, and within that, of samples.
    pub(crate) grid: Vec<Vec<Option<f64>>>,
}

impl Stability {
    /// The one that decides.
    pub(crate) fn width(&self) -> Option<f64> {
        self.rciw.into_iter().chain(self.iteration_rciw).reduce(f64::max)
    }
}

/// Whether its RCIW is beyond the upper fence of the suite's.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Outlier {
    /// With all its samples.
    pub(crate) now: bool,
    pub(crate) in_any_cell: bool,
    pub(crate) in_every_cell: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Plan {
    pub(crate) iterations: usize,
    pub(crate) samples: usize,
    pub(crate) time_s: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Suite {
    pub(crate) iterations: Vec<usize>,
    pub(crate) samples: Vec<usize>,
    pub(crate) cells: Vec<Cell>,
    pub(crate) noise_floor: Option<NoiseFloor>,
    /// With the pooled RCIW, strongest first.
    pub(crate) correlations: Vec<Correlation>,
    pub(crate) energy_with_instructions: Option<Correlation>,
    pub(crate) forest: Option<Forest>,
}

/// The suite's pooled RCIWs at one effort.
#[derive(Debug, Serialize)]
pub(crate) struct Cell {
    pub(crate) iterations: usize,
    pub(crate) samples: usize,
    pub(crate) benchmarks: usize,
    pub(crate) median: f64,
    pub(crate) stable: usize,
    /// The third quartile and 1.5 interquartile ranges.
    pub(crate) fence: Option<f64>,
    pub(crate) outliers: Option<usize>,
    pub(crate) rho_with_instructions: Option<f64>,
}

/// The medians of the NOP loops'.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct NoiseFloor {
    pub(crate) rciw: f64,
    pub(crate) iteration_rciw: Option<f64>,
}

impl NoiseFloor {
    pub(crate) fn width(self) -> f64 {
        self.rciw.max(self.iteration_rciw.unwrap_or_default())
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Correlation {
    pub(crate) feature: String,
    pub(crate) benchmarks: usize,
    pub(crate) rho: f64,
    pub(crate) p: f64,
    pub(crate) holm_p: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Forest {
    pub(crate) benchmarks: usize,
    pub(crate) r2: Option<f64>,
    /// Largest first.
    pub(crate) importances: Option<Vec<Importance>>,
    /// Why there are none.
    pub(crate) withheld: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Importance {
    pub(crate) feature: String,
    pub(crate) importance: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Comparison {
    pub(crate) baseline: String,
    pub(crate) variant: String,
    /// Whether the baseline is in this result, and ran in the same iterations.
    pub(crate) paired: bool,
    #[serde(flatten)]
    pub(crate) outcome: Outcome,
    pub(crate) instructions_change: Option<f64>,
    /// Those whose instructions changed, largest contribution to the change in energy first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) functions: Vec<FunctionChange>,
    pub(crate) tests: Tests,
}

#[derive(Debug, Serialize)]
pub(crate) struct FunctionChange {
    pub(crate) name: String,
    /// For one call.
    pub(crate) delta_instructions: f64,
}

/// On the iterations' medians.
#[derive(Debug, Serialize)]
pub(crate) struct Tests {
    pub(crate) welch_p: Option<f64>,
    pub(crate) mann_whitney_p: Option<f64>,
    pub(crate) cohens_d: Option<f64>,
    pub(crate) cliffs_delta: Option<f64>,
}

/// An earlier result.
#[derive(Debug, Serialize)]
pub(crate) struct Against {
    pub(crate) result: String,
    pub(crate) only_there: Vec<String>,
    pub(crate) only_here: Vec<String>,
    pub(crate) stability: Vec<StabilityChange>,
}

#[derive(Debug, Serialize)]
pub(crate) struct StabilityChange {
    /// `rciw` and `iteration_rciw` have a pair for each benchmark, and `grid` for each cell of each.
    pub(crate) measure: &'static str,
    pub(crate) pairs: usize,
    pub(crate) median_there: f64,
    pub(crate) median_here: f64,
    pub(crate) wilcoxon_p: Option<f64>,
    /// The chance that a width here is the greater.
    pub(crate) a12: f64,
    pub(crate) magnitude: &'static str,
}
