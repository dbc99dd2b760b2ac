//! From callgrind's dumps of one process to what its routine did.
//!
//! Callgrind dumps on entering and on leaving Criterion's timing loop. That loop also reads the clock and runs the
//! set-up of batches. So each of its instructions is traced to its line in Criterion's own source, and is the
//! routine's only if that line calls the routine.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::binary::{Binary, Frame};
use super::callgrind::{Function, Part};
use super::chance::Chance;
use super::library::{self, path_in_library};
use super::source::{Point, Source, What};

pub(super) const LINES: &str = "lines";
/// A larger file is generated data, and is not parsed.
const LARGEST_SOURCE: u64 = 16 << 20;

/// Reads the dumps of one executable.
pub(super) struct Reader<'a> {
    pub(super) binary: Binary<'a>,
    /// The executable, as callgrind names it.
    object: String,
    /// The workspace, from which Cargo gives the paths of its own files.
    root: PathBuf,
    sources: HashMap<String, Option<Source>>,
    /// For each file of Criterion's, whether each line calls the routine.
    harness: HashMap<String, Option<Vec<bool>>>,
}

/// One call of the timing loop.
#[derive(Default)]
pub(super) struct Sample {
    /// The routine's, in all threads.
    pub(super) instructions: u64,
    pub(super) in_other_threads: u64,
    pub(super) frames: HashSet<Frame>,
    /// The instructions of each function. One that the set-up calls too cannot be told apart, and is left out.
    pub(super) functions: HashMap<String, u64>,
}

/// A call that gives each process values of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Draw {
    pub(super) is_foreign: bool,
    pub(super) chance: Chance,
    /// Its name and place.
    pub(super) words: String,
}

impl<'b> Reader<'b> {
    pub(super) fn new(binary: Binary<'b>, executable: &Path, root: &Path) -> Self {
        let object =
            executable.canonicalize().unwrap_or(executable.to_owned()).to_string_lossy().into_owned();
        Self { binary, object, root: root.to_owned(), sources: HashMap::new(), harness: HashMap::new() }
    }

    /// `part` ended as the timing loop of this name returned.
    pub(super) fn sample(&mut self, part: &Part, timing_loop: &str) -> Result<Sample, String> {
        let root = part
            .functions
            .iter()
            .position(|it| it.name == timing_loop)
            .ok_or("callgrind did not see its timing loop")?;
        let Function { own, calls, .. } = &part.functions[root];
        let (mut harness, mut frames, mut called) = (0, HashSet::new(), [Vec::new(), Vec::new()]);
        let mut in_routine = Vec::new();
        let costs = own.iter().map(|&(address, count)| (address, count, None));
        for (address, count, callee) in
            costs.chain(calls.iter().map(|it| (it.address, it.instructions, Some(it.callee))))
        {
            let stack = self.binary.frames(address);
            let is_routine = match stack.last() {
                Some(outermost) => self.calls_routine(outermost)?,
                None if self.binary.is_bare() => true,
                None => return Err("its executable has no debug information for its timing loop".to_owned()),
            };
            called[usize::from(is_routine)].extend(callee);
            if is_routine {
                in_routine.extend(callee.is_none().then_some((root, (address, count))));
                // What lies between the loop and the routine's closure is the loop's.
                let is_users = |it: &Frame| {
                    it.file != stack[stack.len() - 1].file && path_in_library(&it.file).is_none()
                };
                frames
                    .extend(stack[..stack.iter().rposition(is_users).map_or(0, |at| at + 1)].iter().cloned());
            } else {
                harness += count;
            }
        }
        let [by_harness, by_routine] = called.map(|starts| part.reached_from(starts));
        let counts = |index: usize| index != root && (by_routine[index] || !by_harness[index]);
        frames.extend(self.frames_of(part, counts, |_| true));
        let others = part.functions.iter().enumerate().filter(|it| it.0 != root && !by_harness[it.0]);
        in_routine.extend(others.flat_map(|(index, it)| it.own.iter().map(move |&cost| (index, cost))));
        let mut functions = HashMap::new();
        for (index, (address, count)) in in_routine {
            *functions.entry(self.owner(&part.functions[index], address)).or_default() += count;
        }
        let in_loop = own.iter().map(|it| it.1).chain(calls.iter().map(|it| it.instructions)).sum();
        let all = part.instructions();
        Ok(Sample {
            instructions: all.saturating_sub(harness),
            in_other_threads: all.saturating_sub(in_loop),
            frames,
            functions,
        })
    }

    /// Inlining differs from build to build, so an inlined function keeps its name, unless it is the standard library's.
    fn owner(&mut self, function: &Function, address: u64) -> String {
        let stack = (function.object == self.object).then(|| self.binary.frames(address));
        let own = stack.iter().flat_map(|it| it.iter()).find(|it| path_in_library(&it.file).is_none());
        let name = own.map(|it| it.function.clone()).filter(|it| !it.is_empty());
        name.unwrap_or_else(|| format!("{:#}", rustc_demangle::demangle(&function.name)))
    }

    /// An instruction without a line was merged from several, which happens in the routine far more than around it.
    fn calls_routine(&mut self, Frame { file, line, .. }: &Frame) -> Result<bool, String> {
        let Some(index) = line.checked_sub(1) else { return Ok(true) };
        let lines = self.harness.entry(file.clone()).or_insert_with(|| {
            let calls =
                |line: &str| !line.contains("fn ") && (line.contains("routine") || line.contains("block_on"));
            Some(read(&self.root.join(file))?.lines().map(calls).collect())
        });
        lines
            .as_ref()
            .and_then(|it| it.get(index as usize).copied())
            .ok_or_else(|| format!("Criterion's source is not at {file}"))
    }

    /// Those to `keep` of the executable's functions that are `wanted`, by their position.
    fn frames_of(
        &mut self,
        part: &Part,
        wanted: impl Fn(usize) -> bool,
        keep: impl Fn(&Frame) -> bool,
    ) -> HashSet<Frame> {
        let mut frames = HashSet::new();
        for (_, function) in
            part.functions.iter().enumerate().filter(|(index, it)| wanted(*index) && it.object == self.object)
        {
            for &(address, _) in &function.own {
                let stack = self.binary.frames(address);
                let new: Vec<Frame> =
                    stack.iter().filter(|it| keep(it) && !frames.contains(*it)).cloned().collect();
                frames.extend(new);
            }
        }
        frames
    }

    /// Each site of a language feature counts once, and so does each function of a module of the standard library.
    pub(super) fn features(&mut self, frames: &HashSet<Frame>) -> BTreeMap<String, u32> {
        let mut counts: BTreeMap<String, u32> = BTreeMap::new();
        let mut add = |name: &str| *counts.entry(name.to_owned()).or_default() += 1;
        let functions: HashSet<_> =
            frames.iter().filter_map(|it| Some((library::module_of(it)?, &it.function))).collect();
        functions.into_iter().for_each(|it| add(it.0));
        for (file, points) in self.by_file(frames) {
            let Some(source) = self.source(file) else { continue };
            points.iter().map(|point| point.0).collect::<BTreeSet<_>>().iter().for_each(|_| add(LINES));
            source.ran(&points).for_each(|site| {
                if let What::Feature(name) = site.what {
                    add(name)
                }
            });
        }
        counts
    }

    /// Those that ran in `part`, the likeliest first. Files outside the workspace are looked at only if `everywhere`.
    pub(super) fn draws(&mut self, part: &Part, everywhere: bool) -> BTreeSet<Draw> {
        let (mut draws, root) = (BTreeSet::new(), self.root.clone());
        let start = root.to_string_lossy();
        let frames = self.frames_of(
            part,
            |_| true,
            |it| everywhere || it.file.starts_with(&*start) || !it.file.starts_with('/'),
        );
        for (file, points) in self.by_file(&frames) {
            let own = root
                .join(file)
                .strip_prefix(&root)
                .ok()
                .map(Path::to_owned)
                .filter(|it| !it.starts_with("vendor"));
            let Some(source) = (everywhere || own.is_some()).then(|| self.source(file)).flatten() else {
                continue;
            };
            // A dependency's file is known by its crate's folder.
            let from_crate = || {
                file.rfind("/src/")
                    .and_then(|at| file[..at].rfind('/'))
                    .map_or(file, |at| &file[at + 1..])
                    .into()
            };
            let (is_foreign, place) = (own.is_none(), own.unwrap_or_else(from_crate));
            for site in source.ran(&points) {
                if let What::Chance(chance, name) = &site.what {
                    draws.insert(Draw {
                        is_foreign,
                        chance: *chance,
                        words: format!("`{name}` at {}:{}", place.display(), site.lines[0]),
                    });
                }
            }
        }
        draws
    }

    /// Without the standard library and Criterion.
    fn by_file<'a>(&self, frames: &'a HashSet<Frame>) -> BTreeMap<&'a str, BTreeSet<Point>> {
        let mut files: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for it in frames.iter().filter(|it| {
            it.line > 0 && path_in_library(&it.file).is_none() && !self.harness.contains_key(&it.file)
        }) {
            files.entry(&*it.file).or_default().insert((it.line, it.column));
        }
        files
    }

    fn source(&mut self, file: &str) -> Option<&Source> {
        let parse = || Source::parse(&read(&self.root.join(file)).filter(|_| file.ends_with(".rs"))?);
        self.sources.entry(file.to_owned()).or_insert_with(parse).as_ref()
    }
}

fn read(path: &Path) -> Option<String> {
    String::from_utf8(
        crate::files::start_of(path, LARGEST_SOURCE)
            .filter(|_| fs::metadata(path).is_ok_and(|it| it.len() <= LARGEST_SOURCE))?,
    )
    .ok()
}
