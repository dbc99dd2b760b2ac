//! The search for the commit at which energy rose. It measures nothing itself: it says which step to take next.
//!
//! The ends are confirmed first. Then each candidate is measured beside the nearest good and the nearest bad commit, and
//! replaces the one that it is like. So the two always differ, even if there are several rises between them.
//!
//! One chance of error is spent over all steps, each taking an equal share of what is left for as many as may follow.
//! The search goes wrong only if a step does, so that chance bounds the whole. A step that an earlier invocation
//! decided is not measured again, so resuming is just searching again.

use crate::analysis::pairs::ALPHA;
use crate::store::{Class, Commit, Search, SearchOutcome, Skipped, Step};

/// The steps that are kept in hand while the culprit may be a merge, whose branch has to be searched too.
const FOR_A_BRANCH: u32 = 4;

/// What a search needs done.
pub(crate) trait Laboratory {
    type Error;

    /// Measures the commits of `step`, and gives it its class and its energies. `search` is how things stand before it.
    /// The inner error is a commit that cannot be measured; that of a confirmed end is an outer one.
    fn take(&mut self, step: Step, search: &Search) -> Result<Result<Step, Skipped>, Self::Error>;

    /// The lines of commits that `merge` adds to `parent`, each from where it forked. None if it is not to be entered.
    fn branches(&self, merge: &Commit, parent: &Commit) -> Result<Vec<Vec<Commit>>, Self::Error>;
}

pub(crate) struct Searcher {
    /// It is whole at every moment, and so can be saved after any error.
    pub(crate) search: Search,
    earlier_steps: Vec<Step>,
    /// Those that an earlier invocation skipped. They are tried again if nothing else is left.
    earlier_skipped: Vec<Commit>,
    alpha_left: f64,
}

impl Searcher {
    /// `line` runs from the good end to the bad one.
    pub(crate) fn new(line: &[Commit], earlier: Option<Search>) -> Self {
        let (good, bad) = (line[0].clone(), line[line.len() - 1].clone());
        let (earlier_steps, skipped) = earlier.map(|it| (it.steps, it.skipped)).unwrap_or_default();
        Self {
            earlier_steps,
            earlier_skipped: skipped.iter().map(|it| it.commit.clone()).collect(),
            alpha_left: ALPHA,
            search: Search {
                last_good: good.clone(),
                first_bad: bad.clone(),
                good,
                bad,
                outcome: SearchOutcome::Unfinished,
                suspects: line.len() - 1,
                steps: Vec::new(),
                skipped,
            },
        }
    }

    pub(crate) fn run<L: Laboratory>(&mut self, line: &[Commit], laboratory: &mut L) -> Result<(), L::Error> {
        self.search.outcome = match self.step(line, None, laboratory)? {
            Some(Class::Bad) => self.narrow(line, laboratory)?,
            Some(Class::Good) => SearchOutcome::NoRegression,
            Some(Class::Undecided) | None => SearchOutcome::Undecided,
        };
        Ok(())
    }

    /// Within a line whose ends differ.
    fn narrow<L: Laboratory>(
        &mut self,
        mut line: &[Commit],
        laboratory: &mut L,
    ) -> Result<SearchOutcome, L::Error> {
        loop {
            let search = &mut self.search;
            (search.last_good, search.first_bad) = (line[0].clone(), line[line.len() - 1].clone());
            search.suspects = line.len() - 1;
            let Some(at) = self.candidate(line) else { break };
            match self.step(line, Some(&line[at]), laboratory)? {
                Some(Class::Good) => line = &line[at..],
                Some(Class::Bad) => line = &line[..=at],
                Some(Class::Undecided) => return Ok(SearchOutcome::Undecided),
                None => {}
            }
        }
        let [parent, culprit] = line else { return Ok(SearchOutcome::Narrowed) };
        for branch in laboratory.branches(culprit, parent)? {
            if self.step(&branch, None, laboratory)? == Some(Class::Bad) {
                return self.narrow(&branch, laboratory);
            }
        }
        Ok(SearchOutcome::Found)
    }

    /// The position nearest the middle that is not known to fail.
    fn candidate(&mut self, line: &[Commit]) -> Option<usize> {
        let nearest = |skipped: &[Skipped]| {
            let open = (1..line.len() - 1).filter(|&at| skipped.iter().all(|it| it.commit.id != line[at].id));
            open.min_by_key(|at| (2 * at).abs_diff(line.len() - 1))
        };
        nearest(&self.search.skipped).or_else(|| {
            let again: Vec<Commit> = self.earlier_skipped.extract_if(.., |it| line.contains(it)).collect();
            self.search.skipped.retain(|it| !again.contains(&it.commit));
            nearest(&self.search.skipped)
        })
    }

    /// `None` if a commit could not be measured.
    fn step<L: Laboratory>(
        &mut self,
        line: &[Commit],
        candidate: Option<&Commit>,
        laboratory: &mut L,
    ) -> Result<Option<Class>, L::Error> {
        let for_branch = if line[1..].iter().any(|it| it.parents.len() > 1) { FOR_A_BRANCH } else { 0 };
        // A merge of many branches confirms the ends of each, so these never take all that is left.
        let for_ends = if candidate.is_some() { 0 } else { 1 + u32::from(line.len() == 2) };
        let to_come = (line.len() - 1).next_power_of_two().ilog2() + for_ends + for_branch;
        let wanted = Step {
            good: line[0].clone(),
            bad: line[line.len() - 1].clone(),
            candidate: candidate.cloned(),
            alpha: self.alpha_left / f64::from(to_come),
            class: Class::Undecided,
            energies_j: Vec::new(),
        };
        let is_same =
            |it: &Step| (&it.good, &it.bad, &it.candidate) == (&wanted.good, &wanted.bad, &wanted.candidate);
        // The ends of a branch that stayed undecided did not stop the search, and so count as taken.
        let is_taken = |at: &usize| {
            self.earlier_steps[*at].class != Class::Undecided || at + 1 < self.earlier_steps.len()
        };
        let step = match self.earlier_steps.iter().position(is_same).filter(is_taken) {
            Some(at) => self.earlier_steps[at].clone(),
            None => match laboratory.take(wanted, &self.search)? {
                Ok(step) => step,
                Err(skipped) => {
                    self.search.skipped.retain(|it| it.commit != skipped.commit);
                    self.search.skipped.push(skipped);
                    return Ok(None);
                }
            },
        };
        self.alpha_left -= step.alpha;
        self.search.steps.push(step);
        Ok(self.search.steps.last().map(|step| step.class))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn line(length: usize) -> Vec<Commit> {
        (0..length).map(|at| Commit { id: at.to_string(), ..Commit::default() }).collect()
    }

    /// It knows the truth, and breaks down after so many steps.
    struct Oracle {
        culprit: usize,
        broken: Vec<usize>,
        stamina: usize,
        taken: usize,
    }

    impl Laboratory for Oracle {
        type Error = ();

        fn take(&mut self, step: Step, _: &Search) -> Result<Result<Step, Skipped>, ()> {
            self.stamina = self.stamina.checked_sub(1).ok_or(())?;
            let commit = step.candidate.clone().unwrap_or(step.bad.clone());
            let at: usize = commit.id.parse().unwrap();
            if step.candidate.is_some() && self.broken.contains(&at) {
                return Ok(Err(Skipped::new(&commit, "", "")));
            }
            self.taken += 1;
            Ok(Ok(Step { class: if at >= self.culprit { Class::Bad } else { Class::Good }, ..step }))
        }

        fn branches(&self, _: &Commit, _: &Commit) -> Result<Vec<Vec<Commit>>, ()> {
            Ok(Vec::new())
        }
    }

    proptest! {
        #[test]
        fn the_culprit_stays_between_the_ends_and_the_budget_holds_however_it_is_interrupted(
            length in 2..200usize,
            culprit: prop::sample::Index,
            broken in prop::collection::vec(1..60usize, 0..30),
            stamina in 0..8usize,
        ) {
            let (line, culprit) = (line(length), 1 + culprit.index(length - 1));
            let mut oracle = Oracle { culprit, broken: broken.clone(), stamina, taken: 0 };
            let mut first = Searcher::new(&line, None);
            let _ = first.run(&line, &mut oracle);
            oracle.stamina = usize::MAX;
            let mut second = Searcher::new(&line, Some(first.search));
            second.run(&line, &mut oracle).unwrap();

            let Search { last_good, first_bad, outcome, steps, .. } = second.search;
            let [good, bad] = [last_good, first_bad].map(|it| it.id.parse::<usize>().unwrap());
            prop_assert!(good < culprit && culprit <= bad && (good + 1..bad).all(|at| broken.contains(&at)));
            prop_assert_eq!(outcome, if good + 1 == bad { SearchOutcome::Found } else { SearchOutcome::Narrowed });
            prop_assert_eq!(oracle.taken, steps.len());
            prop_assert!(steps.iter().all(|it| it.alpha > 0.0) && steps.iter().map(|it| it.alpha).sum::<f64>() <= ALPHA + 1e-12);
        }
    }
}
