//! Energy by call stack, and two variants' stacks merged into one flame graph.

use std::collections::{BTreeMap, BTreeSet};

use super::attribution::attribute;
use super::bill::{NOT_SAMPLED, UNNAMED, label};
use super::model::Call;
use super::pairs::counts;
use crate::store::{Purpose, RunSummary, Store, StoreError};

/// Deeper calls are counted in their callers.
const DEEPEST: usize = 48;
/// And so are those narrower than this share of the graph.
const NARROWEST: f64 = 0.0005;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Callee {
    pub(crate) name: String,
    /// For a function without a name: the build in which its address means something, or nothing.
    nameless_in: Option<String>,
}

/// A variant's mean energy above idle for each stack, outermost function first.
pub(crate) struct Stacks(pub(crate) BTreeMap<Vec<Callee>, f64>);

impl Stacks {
    /// From those of `runs` that were sampled, each times its `factor`. `None` if none was.
    pub(crate) fn read(
        store: &Store,
        runs: &[&RunSummary],
        channel: usize,
        factor: impl Fn(&RunSummary) -> f64,
    ) -> Result<Option<Self>, StoreError> {
        let (mut all, mut count) = (BTreeMap::new(), 0.0);
        for run in runs.iter().filter(|run| counts(run, Purpose::Explain)) {
            let Some(profile) = store.profile(run.id)? else { continue };
            let energy = attribute(run, &store.reading(run.id, channel)?, &profile);
            let mut by_stack = vec![0.0; profile.stacks.len()];
            profile
                .samples
                .iter()
                .zip(&energy.samples)
                .for_each(|(sample, joules)| by_stack[sample.1 as usize] += joules);
            let callee = |&id: &u32| {
                let frame = &profile.frames[id as usize];
                let build = || profile.modules[frame.module as usize].build_id.clone().unwrap_or_default();
                Callee { name: label(&profile, frame), nameless_in: frame.name.is_none().then(build) }
            };
            let stacks = profile.stacks.iter().map(|stack| stack.frames.iter().rev().map(callee).collect());
            let unsampled = (
                vec![Callee { name: NOT_SAMPLED.to_owned(), nameless_in: None }],
                energy.unsampled + energy.hidden_kernel,
            );
            for (stack, joules) in stacks.zip(by_stack).chain([unsampled]).filter(|it| it.1 != 0.0) {
                *all.entry(stack).or_insert(0.0) += joules * factor(run);
            }
            count += 1.0;
        }
        all.values_mut().for_each(|joules| *joules /= count);
        Ok((count > 0.0).then_some(Self(all)))
    }

    fn builds(&self) -> BTreeSet<&str> {
        self.0
            .keys()
            .flatten()
            .filter_map(|it| it.nameless_in.as_deref())
            .filter(|build| !build.is_empty())
            .collect()
    }

    /// The `most` widest calls. A call is as wide as its energy in both together, so that what only one has shows too.
    pub(super) fn against(&self, baseline: &Self, most: usize) -> Vec<Call> {
        let shared = &self.builds() & &baseline.builds();
        let mut merged: BTreeMap<Vec<&str>, [f64; 2]> = BTreeMap::new();
        for (side, stacks) in [baseline, self].into_iter().enumerate() {
            for (stack, joules) in &stacks.0 {
                // C libraries reach `main` in ways of their own, which would keep all the rest from meeting.
                let from_main = &stack[stack.iter().position(|it| it.name == "main").unwrap_or(0)..];
                let is_comparable =
                    |it: &Callee| it.nameless_in.as_deref().is_none_or(|build| shared.contains(build));
                let mut names: Vec<&str> =
                    from_main.iter().map(|it| if is_comparable(it) { &it.name } else { UNNAMED }).collect();
                names.dedup();
                names.truncate(DEEPEST);
                names.insert(0, "all");
                merged.entry(names).or_default()[side] += joules;
            }
        }
        let (merged, mut calls): (Vec<_>, _) = (merged.into_iter().collect(), Vec::new());
        lay_out(&merged, 0, 0.0, weight(&merged), &mut calls);
        let mut widths: Vec<f64> = calls.iter().map(|call| call.width).collect();
        widths.sort_by(|a, b| b.total_cmp(a));
        calls.retain(|call| widths.get(most).is_none_or(|&too_narrow| call.width > too_narrow));
        calls
    }
}

type Merged<'a> = (Vec<&'a str>, [f64; 2]);

/// Energy above idle can be negative, and a width cannot.
fn weight(stacks: &[Merged]) -> f64 {
    stacks.iter().flat_map(|it| it.1).map(f64::abs).sum()
}

/// Adds the calls at `depth` of these sorted stacks, which agree above it, and their callees.
fn lay_out(stacks: &[Merged], depth: usize, mut start: f64, whole: f64, calls: &mut Vec<Call>) {
    for group in stacks.chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)) {
        let Some(name) = group[0].0.get(depth) else { continue };
        let width = weight(group) / whole;
        if width >= NARROWEST {
            let joules = [0, 1].map(|side| group.iter().map(|it| it.1[side]).sum());
            calls.push(Call { name: (*name).to_owned(), depth, start, width, joules });
            lay_out(group, depth + 1, start, whole, calls);
        }
        start += width;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name with `@` after it is nameless code of that build.
    fn stacks(lines: &[(&str, f64)]) -> Stacks {
        let callee = |name: &str| Callee {
            name: name.into(),
            nameless_in: name.split_once('@').map(|it| it.1.into()),
        };
        Stacks(
            lines.iter().map(|(stack, joules)| (stack.split(';').map(callee).collect(), *joules)).collect(),
        )
    }

    #[test]
    fn stacks_meet_across_c_libraries_and_builds_and_what_vanished_still_shows() {
        let old = stacks(&[("_start;glibc;main;0x1@a;copy", 1.0), ("_start;glibc;main;gone", 2.0)]);
        let new = stacks(&[("musl;main;0x2@b;0x3@b;copy", 5.0)]);
        let shown = |it: &Call| format!("{} {} {}+{} {:?}", it.depth, it.name, it.start, it.width, it.joules);
        assert_eq!(
            new.against(&old, 99).iter().map(shown).collect::<Vec<_>>(),
            [
                "0 all 0+1 [3.0, 5.0]",
                "1 main 0+1 [3.0, 5.0]",
                "2 [unnamed] 0+0.75 [1.0, 5.0]",
                "3 copy 0+0.75 [1.0, 5.0]",
                "2 gone 0.75+0.25 [2.0, 0.0]"
            ]
        );
        assert_eq!(new.against(&old, 4).len(), 4);
    }
}
