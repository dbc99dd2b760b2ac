//! `export`: from a result to files for other tools.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use miette::{IntoDiagnostic, miette};

use super::Ending;
use super::options::Phases;
use super::reporting::unwritable;
use crate::export::{self, ExportError, Selection};
use crate::files;
use crate::interrupt::{Interrupt, Interrupted};
use crate::store::Store;

#[derive(Args)]
pub(super) struct Export {
    /// The file that a measuring command or import wrote
    result: PathBuf,
    /// What to export
    #[arg(default_value = "runs")]
    what: What,
    /// Write to this file, or for energibridge this new folder [default: standard output]
    #[arg(short = 'o', long, value_name = "PATH", required_if_eq("what", "energibridge"))]
    out: Option<PathBuf>,
    /// Replace the file named by --out
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Only this channel [default: all; for folded, the main one]
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// Only this variant
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    #[command(flatten)]
    phases: Phases,
}

#[derive(Clone, Copy, ValueEnum)]
enum What {
    /// CSV with a row for each run and channel
    Runs,
    /// CSV with a row for each reading
    Readings,
    /// CSV with a row for each phase of each run
    Phases,
    /// CSV with a row for each function of each sampled run
    Functions,
    /// CSV with a row for each function of each trace, in all and in each phase
    Calls,
    /// CSV with a row for each sample of each benchmark
    Samples,
    /// CSV with a row for each benchmark, and a column for each feature of its code
    Features,
    /// Call stacks with their microjoules, for flame graph tools
    Folded,
    /// A folder with a file like EnergiBridge's for each run
    Energibridge,
}

impl Export {
    pub(super) fn run(&self) -> miette::Result<Ending> {
        let store = Store::open(&self.result)?;
        let phasing = self.phases.over(store.header()?.design.phases);
        let selection = Selection::new(&store, self.channel.as_deref(), self.variant.as_deref(), phasing)?;
        let write = match self.what {
            What::Runs => Some(export::runs as fn(&Selection, &mut dyn Write) -> _),
            What::Readings => Some(export::readings as _),
            What::Phases => Some(export::phases as _),
            What::Functions => Some(export::functions as _),
            What::Calls => Some(export::calls as _),
            What::Samples => Some(export::samples as _),
            What::Features => Some(export::features as _),
            What::Folded => Some(export::write_folded as _),
            What::Energibridge => None,
        };
        let Some(path) = self.out.as_deref().filter(|path| write.is_none() || *path != Path::new("-")) else {
            let mut out = BufWriter::new(io::stdout().lock());
            return match write
                .map_or(Ok(()), |write| write(&selection, &mut out))
                .and_then(|()| Ok(out.flush()?))
            {
                Err(ExportError::Write(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => {
                    Ok(Ending::Done)
                }
                outcome => ending(outcome, Path::new("standard output")),
            };
        };
        check_free(path, write.is_none(), self.overwrite)?;
        // A signal becomes an error in writing, so that the unfinished file is removed.
        let interrupt = Interrupt::install().into_diagnostic()?;
        let go_on = || if interrupt.is_pending() { Err(io::Error::other("interrupted")) } else { Ok(()) };
        let outcome = match write {
            Some(write) => files::replace(path, |out| write(&selection, &mut Watched { out, go_on: &go_on })),
            None => files::create_folder(path, |folder| export::write_folder(&selection, folder, &go_on)),
        };
        interrupt
            .check()
            .map_or_else(|Interrupted(signal)| Ok(Ending::Signalled(signal)), |()| ending(outcome, path))
    }
}

/// An error if writing there would replace something unasked.
pub(super) fn check_free(path: &Path, is_folder: bool, overwrite: bool) -> miette::Result<()> {
    let Ok(found) = fs::metadata(path) else { return Ok(()) };
    let help = match is_folder {
        true if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) => return Ok(()),
        true => "name a new or empty folder",
        false if files::is_database(path) => "it holds a result; choose another name",
        false if found.is_dir() => "name a file",
        false if overwrite || !found.is_file() || found.len() == 0 => return Ok(()),
        false => "replace it with --overwrite, or choose another name",
    };
    Err(miette!(help = help, "{} exists already", path.display()))
}

fn ending(outcome: Result<(), ExportError>, path: &Path) -> miette::Result<Ending> {
    match outcome {
        Err(ExportError::Write(cause)) => Err(unwritable(path, &cause)),
        outcome => Ok(outcome.map(|()| Ending::Done)?),
    }
}

struct Watched<'a> {
    out: &'a mut dyn Write,
    go_on: &'a dyn Fn() -> io::Result<()>,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.go_on)().and_then(|()| self.out.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
