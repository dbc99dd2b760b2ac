//! Finding the lines that mark the same point in every run.
//!
//! After Barba Roque 2024, section 4.3.1: mask the numbers, and keep the lines that occur once in each run and in
//! the same order in all. A line that recurs equally often in each is kept too, if its occurrences can be told
//! apart by numbers that never change, as `step 1` and `step 2` can.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::store::{LogLine, Stream};

/// A line that recurs more often than this is progress, not a marker.
pub(super) const MOST_REPEATS: usize = 30;

/// Words that start with a digit, hexadecimal ids, and the names in dates. The 100 of `RANGE_100` is part of a name.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let dates = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec";
    crate::patterns::compile(&format!(r"(?-u)\b(?:\d[\w.,:]*|[0-9a-f]{{8,}}\b|(?:{dates})\b)"))
});

/// `text` without what may change from run to run.
pub(super) fn mask(text: &str) -> String {
    VARYING.replace_all(text, "#").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A line that every run has.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    /// When it came in each run.
    pub(super) times: Vec<i64>,
    /// Its words, each `None` if it differs between runs.
    words: Vec<Option<String>>,
    /// All of it, as in the first run.
    pub(super) line: String,
    /// And as in the last.
    pub(super) last_line: String,
    pub(super) transient: bool,
    position: usize,
}

impl Mark {
    pub(super) fn text(&self) -> String {
        self.words.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

/// Narrows down the markers, run by run.
pub(super) struct Finder {
    pattern: Option<Regex>,
    runs: usize,
    /// By masked text, or by name if there is a pattern: each occurrence.
    candidates: BTreeMap<(Stream, String), Vec<Mark>>,
    /// Names that the pattern gave in some runs and not in others.
    pub(super) irregular: BTreeSet<String>,
}

impl Finder {
    pub(super) fn new(pattern: Option<Regex>) -> Self {
        Self { pattern, runs: 0, candidates: BTreeMap::new(), irregular: BTreeSet::new() }
    }

    pub(super) fn add(&mut self, lines: &[LogLine]) {
        let mut found: BTreeMap<(Stream, String), Vec<Mark>> = BTreeMap::new();
        for (position, line) in lines.iter().enumerate() {
            let Some((key, text)) = self.key_and_text(&line.text) else { continue };
            let words = text.split_whitespace().map(|word| Some(word.to_owned())).collect();
            let mark = Mark {
                times: vec![line.time_ns],
                words,
                line: line.text.clone(),
                last_line: line.text.clone(),
                transient: line.transient,
                position,
            };
            found.entry((line.stream, key)).or_default().push(mark);
        }
        let by_pattern = self.pattern.is_some();
        self.runs += 1;
        if self.runs == 1 {
            found.retain(|_, marks| by_pattern || marks.len() <= MOST_REPEATS);
            self.candidates = found;
            return;
        }
        self.candidates.retain(|key, marks| {
            let Some(others) = found.remove(key).filter(|others| by_pattern || others.len() == marks.len())
            else {
                self.irregular.extend(by_pattern.then(|| key.1.clone()));
                return false;
            };
            // A name that comes now more often and now less is progress within one phase.
            if others.len() != marks.len() {
                marks.truncate(1);
            }
            for (mark, other) in marks.iter_mut().zip(others) {
                mark.times.extend(other.times);
                mark.last_line = other.last_line;
                mark.words
                    .iter_mut()
                    .zip(other.words)
                    .filter(|(ours, theirs)| *ours != theirs)
                    .for_each(|(ours, _)| *ours = None);
            }
            true
        });
        self.irregular.extend(found.into_keys().filter(|_| by_pattern).map(|key| key.1));
    }

    fn key_and_text<'a>(&self, line: &'a str) -> Option<(String, &'a str)> {
        let Some(pattern) = &self.pattern else { return Some((mask(line), line)) };
        let found = pattern.captures(line)?;
        match found.name("name").or_else(|| found.iter().skip(1).flatten().next()) {
            Some(name) => Some((name.as_str().to_owned(), name.as_str())),
            None => Some((mask(&found[0]), found.get(0)?.as_str())),
        }
    }

    /// The markers, in the order that all runs agree on.
    pub(super) fn marks(&self) -> Vec<Mark> {
        let are_distinct =
            |marks: &&Vec<Mark>| marks.iter().map(Mark::text).collect::<BTreeSet<_>>().len() == marks.len();
        let usable = self.candidates.values().filter(|marks| self.pattern.is_some() || are_distinct(marks));
        let mut marks: Vec<Mark> = usable.flatten().cloned().collect();
        marks.sort_by_key(|mark| mark.position);
        (0..self.runs).fold(marks, longest_in_order)
    }
}

/// The most of `marks` whose times in `run` never go back.
fn longest_in_order(marks: Vec<Mark>, run: usize) -> Vec<Mark> {
    // ends[k] is the mark that ends the best chain of length k + 1 so far.
    let (mut ends, mut before): (Vec<usize>, Vec<Option<usize>>) = (Vec::new(), Vec::new());
    for (index, mark) in marks.iter().enumerate() {
        let length = ends.partition_point(|&end| marks[end].times[run] <= mark.times[run]);
        before.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        if length == ends.len() { ends.push(index) } else { ends[length] = index }
    }
    let chain: BTreeSet<usize> =
        std::iter::successors(ends.last().copied(), |&index| before[index]).collect();
    marks.into_iter().enumerate().filter(|(index, _)| chain.contains(index)).map(|(_, mark)| mark).collect()
}
