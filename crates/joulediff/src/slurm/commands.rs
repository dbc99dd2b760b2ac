//! Slurm's own commands. Jobs are known by their names, since an id may be used again in the weeks that a campaign lasts.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use miette::miette;

use crate::place::ending_of;

/// One task of an array that Slurm has not finished with.
pub(super) struct Queued {
    pub(super) job_name: String,
    pub(super) index: usize,
    pub(super) is_pending: bool,
}

/// The user's own tasks, in every partition.
pub(super) fn queue() -> miette::Result<Vec<Queued>> {
    let listing =
        call(Command::new("squeue").args(["--noheader", "--all", "--array", "--format=%K %T %j", &user()]))?;
    let read = |line: &str| {
        let mut words = line.trim().splitn(3, ' ');
        let (index, state) = (words.next()?.parse().ok()?, words.next()?);
        Some(Queued { index, is_pending: state == "PENDING", job_name: words.next()?.to_owned() })
    };
    Ok(listing.lines().filter_map(read).collect())
}

/// Gives the job's id.
pub(super) fn submit(folder: &Path, options: &[String], script: &Path) -> miette::Result<String> {
    let said = call(Command::new("sbatch").current_dir(folder).arg("--parsable").args(options).arg(script))?;
    Ok(said.trim().split(';').next().unwrap_or_default().to_owned())
}

/// Slurm sends SIGTERM first, at which a task cleans up as any joulediff does.
pub(super) fn cancel(job_name: &str) -> miette::Result<()> {
    call(Command::new("scancel").args([format!("--name={job_name}"), user()])).map(drop)
}

fn user() -> String {
    format!("--user={}", rustix::process::getuid().as_raw())
}

fn call(command: &mut Command) -> miette::Result<String> {
    // These hold the user's habits, such as hiding pending jobs, or asking before each is cancelled.
    let is_habit = |name: &str| name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_");
    std::env::vars_os()
        .filter(|it| it.0.to_str().is_some_and(is_habit))
        .for_each(|it| _ = command.env_remove(it.0));
    let name = command.get_program().to_string_lossy().into_owned();
    match command.stdin(Stdio::null()).output() {
        Ok(ended) if ended.status.success() => Ok(String::from_utf8_lossy(&ended.stdout).into_owned()),
        Ok(ended) => Err(miette!(
            help = "see that `sinfo` answers, and check the options given with --sbatch",
            "{name} failed{}",
            ending_of(&String::from_utf8_lossy(&ended.stderr))
        )),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Err(miette!(
            help = "run this on the cluster's login node; elsewhere, `joulediff merge FOLDER/results` joins the results",
            "there is no `{name}` command"
        )),
        Err(cause) => Err(miette!(help = "check Slurm's installation", "cannot start {name}: {cause}")),
    }
}
