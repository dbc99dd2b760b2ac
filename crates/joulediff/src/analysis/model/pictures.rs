//! What only the page shows. None of it is in the JSON, since `export` gives the data behind it.

#[derive(Debug)]
pub(crate) struct Pictures {
    /// The variants that are drawn one by one, the baseline first.
    pub(crate) drawn: Vec<usize>,
    /// For those of them that have readings over time.
    pub(crate) power: Vec<Power>,
    pub(crate) flames: Vec<Flame>,
    pub(crate) plan: serde_json::Value,
    pub(crate) command: Option<Vec<String>>,
}

/// One variant's power over time, in equal steps from the start of a run.
#[derive(Debug)]
pub(crate) struct Power {
    pub(crate) variant: usize,
    pub(crate) step_s: f64,
    /// The watts in each step, for each run or for an even selection of them.
    pub(crate) runs: Vec<Vec<f64>>,
    /// The lower quartile, median and upper quartile of each step that half the runs reach.
    pub(crate) band: Vec<[f64; 3]>,
}

impl Power {
    /// The steps of the longest run.
    pub(crate) fn longest(&self) -> usize {
        self.runs.iter().map(Vec::len).max().unwrap_or_default()
    }
}

/// The call stacks of a variant and its baseline, merged.
#[derive(Debug)]
pub(crate) struct Flame {
    pub(crate) variant: usize,
    /// Each before its callees; the first is the root.
    pub(crate) calls: Vec<Call>,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) name: String,
    pub(crate) depth: usize,
    /// Where it lies along the graph, as shares of the whole.
    pub(crate) start: f64,
    pub(crate) width: f64,
    /// With its callees, in the baseline and in the variant.
    pub(crate) joules: [f64; 2],
}
