//! Why a benchmark may be unstable: its instructions, the features of the code that ran, and the two causes that
//! Hijdra found. It all comes from running the measured executable under callgrind, afterwards.
//!
//! One process takes a few short samples, of which the last shows the routine once it is warm. Further processes each
//! call it once. Instruction counts are exact, so if theirs differ, something gave them different work.

mod binary;
mod callgrind;
mod chance;
mod library;
mod reading;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use self::binary::Binary;
use self::callgrind::Part;
use self::chance::Chance;
use self::reading::{Draw, Reader, Sample};
use super::criterion::{Mode, Selector};
use super::{BenchError, Benchmark, Executable, Routine, Suite, harvest, nop};
use crate::experiment::{CommandLine, CpuList, Program};
use crate::place::{PlaceError, ending_of};
use crate::store::{Cause, Inspection, SamplingProtocol, THREADS, UNSEEDED_RANDOM};
use crate::words::{listed, percent};

/// All that are counted.
pub(crate) static FEATURES: LazyLock<Vec<&str>> =
    LazyLock::new(|| [&[reading::LINES][..], &source::LANGUAGE, &library::MODULES].concat());

const BRIEF: SamplingProtocol =
    SamplingProtocol { samples: 10, sample_time_s: 0.02, warm_up_s: 0.1, rebuild: false };
/// A slower routine is only called once. Callgrind makes it about fifty times slower still.
const SLOW_CALL_S: f64 = 0.005;
const SLOWING: f64 = 1_000.0;
/// Processes to compare: always, and at most if random values are drawn. Six agree on a coin once in 32 times.
const FEWEST_COMPARED: usize = 2;
const MOST_COMPARED: usize = 6;
/// A share of the instructions that matters.
const MATERIAL: f64 = 0.01;
const MOST_FUNCTIONS: usize = 100;

pub(crate) fn has_valgrind() -> bool {
    crate::files::on_path("valgrind").is_some()
}

/// What one process showed.
struct Seen {
    sample: Sample,
    calls: f64,
    /// Those in the benchmark's own closure, with its set-up, and those made before Criterion got to it.
    own_draws: BTreeSet<Draw>,
    earlier_draws: BTreeSet<Draw>,
    starts_threads: bool,
}

impl Suite {
    /// Inspects each of `variants`, given with the seconds of one call, and passes on what it finds. `limit` is the
    /// time that a process may take without callgrind.
    pub(crate) fn inspect(
        &self,
        variants: &[(usize, f64)],
        limit: Duration,
        found: &mut dyn FnMut(usize, Inspection) -> Result<(), BenchError>,
    ) -> Result<(), BenchError> {
        let executable = |variant: usize| match self.benchmarks[variant].routine {
            Routine::Criterion { executable, .. } => Some(executable),
            Routine::Nops(_) => None,
        };
        for group in variants.chunk_by(|a, b| executable(a.0) == executable(b.0)) {
            let (path, root, own_loop) = match executable(group[0].0) {
                Some(index) => (
                    self.workshop.path().join(Executable::name(index)),
                    &*self.projects[self.executables[index].project].root,
                    None,
                ),
                None => (std::env::current_exe().unwrap_or_default(), Path::new("/"), Some(nop::SYMBOL)),
            };
            let bytes = fs::read(&path).unwrap_or_default();
            let mut reader = Binary::parse(&bytes, own_loop).map(|binary| Reader::new(binary, &path, root));
            for &(variant, call_s) in group {
                let limit =
                    limit.saturating_add(Duration::try_from_secs_f64(SLOWING * call_s).unwrap_or_default());
                let inspection = match &mut reader {
                    Ok(reader) => {
                        self.inspect_one(&self.benchmarks[variant], reader, call_s > SLOW_CALL_S, limit)?
                    }
                    Err(obstacle) => Err(obstacle.clone()),
                };
                found(
                    variant,
                    inspection
                        .unwrap_or_else(|it| Inspection { obstacle: Some(it), ..Inspection::default() }),
                )?;
            }
        }
        Ok(())
    }

    /// The inner error is why it cannot be done.
    fn inspect_one(
        &self,
        benchmark: &Benchmark,
        reader: &mut Reader,
        is_slow: bool,
        limit: Duration,
    ) -> Result<Result<Inspection, String>, BenchError> {
        let mut watch = |modes: &[Mode]| self.watch(benchmark, reader, modes, limit);
        let Routine::Criterion { selector, .. } = &benchmark.routine else {
            let count = |seen: Vec<Seen>| Some(seen[0].sample.instructions as f64);
            return Ok(watch(&[Mode::Once])?
                .map(|seen| Inspection { instructions: count(seen), ..Inspection::default() }));
        };
        // Among other benchmarks' dumps, its own can be told only if each has one.
        let warm = (!is_slow && selector.after.is_none()).then_some(Mode::Sample(BRIEF));
        let modes: Vec<Mode> = warm.into_iter().chain([Mode::Once; FEWEST_COMPARED]).collect();
        let mut seen = match watch(&modes)? {
            Ok(seen) => seen,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let once = usize::from(warm.is_some());
        let has_draws = seen.iter().any(|it| !it.own_draws.is_empty() || !it.earlier_draws.is_empty());
        if has_draws && spread(&seen[once..]).is_none() {
            seen.extend(watch(&[Mode::Once; MOST_COMPARED - FEWEST_COMPARED])?.unwrap_or_default());
        }
        let (main, threads) = (&seen[0], threads(&seen[0]));
        // Threads take their turns differently each time, so their counts prove nothing.
        let random = unseeded(&seen, spread(&seen[once..]).filter(|_| threads.is_none()));
        let features = Some(reader.features(&main.sample.frames));
        let causes = [(UNSEEDED_RANDOM, random), (THREADS, threads)];
        Ok(Ok(Inspection {
            instructions: Some(main.sample.instructions as f64 / main.calls),
            functions: busiest(main),
            features,
            causes: causes
                .into_iter()
                .filter_map(|(code, it)| Some(Cause { code: code.to_owned(), evidence: it? }))
                .collect(),
            obstacle: None,
        }))
    }

    /// A process for each mode. They run side by side, since no count depends on the machine's load.
    fn watch(
        &self,
        benchmark: &Benchmark,
        reader: &mut Reader,
        modes: &[Mode],
        limit: Duration,
    ) -> Result<Result<Vec<Seen>, String>, BenchError> {
        let lanes: Vec<String> = (0..modes.len()).map(|index| format!("callgrind-{index}")).collect();
        let mut programs = Vec::new();
        let allowed = CpuList::allowed();
        for ((mode, lane), alone) in modes.iter().zip(&lanes).zip(allowed.each_alone().into_iter().cycle()) {
            let program = self.program(benchmark, *mode, lane);
            let program =
                Program { cpus: program.cpus.clone().filter(|it| it.count() > 1).or(Some(alone)), ..program };
            let folder = self.lane(lane);
            crate::files::create_folders(&folder)
                .map_err(|cause| PlaceError::Scratch { parent: folder.clone(), cause })?;
            programs.push(under_callgrind(program, &folder, &reader.binary.timing_loops));
        }
        let ended = self.workshop.run_all(&programs, Some(limit), allowed.count())?;
        let selector =
            if let Routine::Criterion { selector, .. } = &benchmark.routine { Some(selector) } else { None };
        let seen = ended.into_iter().zip(modes.iter().zip(&lanes)).map(|(ended, (mode, lane))| {
            match ended.trouble {
                Some(trouble) => {
                    Err(format!("under callgrind it {}{}", trouble.describe(), ending_of(&ended.tail)))
                }
                None => read(reader, &self.lane(lane), *mode, selector, Some(lane) == lanes.last()),
            }
        });
        let seen = seen.collect();
        lanes.iter().for_each(|lane| harvest::clear(&self.lane(lane)));
        Ok(seen)
    }
}

fn under_callgrind(mut program: Program, folder: &Path, timing_loops: &[String]) -> Program {
    if let Some(CommandLine::Words(words)) = &mut program.command {
        if words[0] == "/proc/self/exe" {
            words[0] = std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned();
        }
        // A child that fails to start its program writes a dump too, so they are named for their process.
        let file = format!("--callgrind-out-file={}/dump-%p", folder.to_string_lossy().replace('%', "%%"));
        // Callgrind heeds only one of two options whose patterns begin alike, so the second begins with a wildcard.
        let both = |it: &String| {
            [format!("--dump-before={it}"), format!("--dump-after=?{}", it.get(1..).unwrap_or_default())]
        };
        let dumps = timing_loops.iter().flat_map(both);
        words.splice(
            ..0,
            ["valgrind"].into_iter().chain(callgrind::OPTIONS).map(str::to_owned).chain([file]).chain(dumps),
        );
    }
    program
}

/// Each call of a timing loop, in order: its name, the dump of what led up to it, and that of the call itself.
fn dumps(folder: &Path) -> Vec<(String, [PathBuf; 2])> {
    let mut processes: BTreeMap<PathBuf, BTreeMap<u32, PathBuf>> = BTreeMap::new();
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let Some(number) = path.extension().and_then(|it| it.to_str()?.parse().ok()) {
            processes.entry(path.with_extension("")).or_default().insert(number, path);
        }
    }
    let trigger = |path: &Path, option| {
        // The header holds the whole command line.
        let start = crate::files::start_of(path, 1 << 16)?;
        callgrind::trigger(&String::from_utf8_lossy(&start), option).map(str::to_owned)
    };
    let call = |pair: &[PathBuf]| {
        let name = trigger(&pair[1], "--dump-after=")?;
        (trigger(&pair[0], "--dump-before=")? == name).then(|| (name, [pair[0].clone(), pair[1].clone()]))
    };
    let own: Vec<PathBuf> =
        processes.into_values().max_by_key(BTreeMap::len).unwrap_or_default().into_values().collect();
    own.windows(2).filter_map(call).collect()
}

/// What came before a single call is long to read and the same in each process, so it is read only `in_full`.
fn read(
    reader: &mut Reader,
    folder: &Path,
    mode: Mode,
    selector: Option<&Selector>,
    in_full: bool,
) -> Result<Seen, String> {
    let dumps = dumps(folder);
    let (found, calls) = match (mode, selector) {
        (Mode::Sample(_), Some(it)) => {
            (dumps.last(), harvest::saved(folder, &it.title).and_then(|it| Some(it.last()?.0)))
        }
        _ => (dumps.get(selector.and_then(|it| it.after).unwrap_or(0)), Some(1.0)),
    };
    let ((timing_loop, [before, inside]), calls) = found.zip(calls).ok_or("callgrind saw no sample of it")?;
    let part = |path: &PathBuf| Part::parse(&String::from_utf8_lossy(&fs::read(path).unwrap_or_default()));
    // Between two samples only the benchmark's own closure runs. Before the first call, the whole program has.
    let (own, earlier) = match mode {
        Mode::Sample(_) => (vec![part(inside), part(before)], None),
        Mode::Once => (vec![part(inside)], (in_full && selector.is_some()).then(|| part(&dumps[0].1[0]))),
    };
    let starts_threads = |part: &Part| {
        part.functions.iter().any(|it| it.name.starts_with("pthread_create") && !it.own.is_empty())
    };
    Ok(Seen {
        sample: reader.sample(&own[0], timing_loop)?,
        calls,
        own_draws: own.iter().flat_map(|part| reader.draws(part, true)).collect(),
        earlier_draws: earlier.map(|part| reader.draws(&part, false)).unwrap_or_default(),
        starts_threads: own.iter().any(starts_threads),
    })
}

/// The functions with the most instructions, and those for one call.
fn busiest(Seen { sample, calls, .. }: &Seen) -> BTreeMap<String, f64> {
    let mut functions: Vec<_> = sample.functions.iter().collect();
    functions.sort_by(|a, b| b.1.cmp(a.1).then(a.0.cmp(b.0)));
    functions
        .into_iter()
        .take(MOST_FUNCTIONS)
        .map(|(name, &count)| (name.clone(), count as f64 / calls))
        .collect()
}

/// The fewest and the most instructions of these processes, if they differ.
fn spread(seen: &[Seen]) -> Option<[u64; 2]> {
    let counts = || seen.iter().map(|it| it.sample.instructions);
    Some([counts().min()?, counts().max()?])
        .filter(|[least, most]| *most as f64 > *least as f64 * (1.0 + MATERIAL))
}

fn threads(Seen { sample, starts_threads, .. }: &Seen) -> Option<String> {
    match sample.in_other_threads as f64 / sample.instructions.max(1) as f64 {
        share if share > MATERIAL => {
            Some(format!("other threads ran {} of its instructions", percent(share)))
        }
        _ => starts_threads.then(|| "it starts threads".to_owned()),
    }
}

/// A draw before the benchmark's closure may be for another benchmark, so it is blamed only if the work differs.
fn unseeded(seen: &[Seen], spread: Option<[u64; 2]>) -> Option<String> {
    let own: BTreeSet<&Draw> = seen.iter().flat_map(|it| &it.own_draws).collect();
    let sure: Vec<&Draw> =
        own.iter().copied().filter(|it| !it.is_foreign && it.chance == Chance::Entropy).collect();
    let named = |draws: Vec<&Draw>| listed(draws.into_iter().map(|it| it.words.clone()));
    let difference = spread.map(|[least, most]| {
        format!("one call took {least} instructions in one process, and {most} in another")
    });
    if !sure.is_empty() {
        return Some(format!(
            "it calls {}{}",
            named(sure),
            difference.map(|it| format!("; {it}")).unwrap_or_default()
        ));
    }
    let earlier = seen.iter().flat_map(|it| &it.earlier_draws);
    let suspects: Vec<&Draw> = own.into_iter().chain(earlier).collect::<BTreeSet<_>>().into_iter().collect();
    let hashes = seen[0].sample.frames.iter().any(|it| it.function.contains("RandomState"));
    difference.map(|difference| match (hashes, suspects.is_empty()) {
        (true, _) => {
            format!("{difference}; it hashes with `RandomState`, whose keys each process draws anew")
        }
        (_, false) => format!("{difference}; look at {}", named(suspects)),
        _ => difference,
    })
}
