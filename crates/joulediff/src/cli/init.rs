//! `init`: writing an experiment to start from.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use miette::miette;

use super::{Ending, output};
use crate::experiment::file::STARTER;

pub(super) fn run(path: &Path) -> miette::Result<Ending> {
    let path: PathBuf = if path.is_dir() { path.join("experiment.toml") } else { path.to_owned() };
    let shown = shell_words::quote(&path.to_string_lossy()).into_owned();
    let text = STARTER.replace("experiment.toml", &crate::report::plain(&shown));
    match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => output::say(&format!("Wrote {shown}. Edit it, or try it as it is: joulediff run {shown}")),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            return Err(miette!(
                help = "name another file, as in `joulediff init other.toml`",
                "{shown} exists already"
            ));
        }
        Err(cause) => {
            return Err(miette!(
                help = "check that its folder exists and is writable",
                "cannot write {shown}: {cause}"
            ));
        }
    }
    Ok(Ending::Done)
}
