//! Talking to Docker or Podman through its command, which brings the user's contexts and credentials.

use std::cell::Cell;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::experiment::EngineKind;
use crate::files::{contents, in_memory, on_path};
use crate::interrupt::Interrupt;
use crate::place::PlaceError;

/// Long enough for Compose to wait on its services' health checks.
const LONGEST_CALL: Duration = Duration::from_secs(600);
const FIRST_CALL: Duration = Duration::from_secs(30);
/// An engine finishes what it was asked even if the command is killed, and we could not then know what there
/// is to remove. So after a signal a call gets this long to end by itself.
const GRACE: Duration = Duration::from_secs(8);

pub(crate) struct Engine {
    pub(crate) program: &'static str,
    pub(super) interrupt: &'static Interrupt,
    /// Whether a call was killed, and the engine may still be making something for it.
    pub(super) has_abandoned: Cell<bool>,
}

/// What the engine knows of an image.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Image {
    pub(crate) id: String,
    pub(crate) repo_digests: Option<Vec<String>>,
    #[serde(rename = "RootFS", default)]
    pub(crate) contents: Contents,
    #[serde(default)]
    pub(super) config: Config,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Contents {
    pub(crate) layers: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Config {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
}

impl Config {
    /// What a container runs, by the engines' rule: replacing the entry point also drops the image's command.
    pub(super) fn argv(&self, entrypoint: Option<Vec<String>>, command: Vec<String>) -> Vec<String> {
        let command = if command.is_empty() && entrypoint.is_none() {
            self.cmd.clone().unwrap_or_default()
        } else {
            command
        };
        [entrypoint.or_else(|| self.entrypoint.clone()).unwrap_or_default(), command].concat()
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().flatten().find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='))
    }
}

impl Engine {
    /// Finds the engine, and checks that it answers.
    pub(crate) fn connect(
        wanted: Option<EngineKind>,
        interrupt: &'static Interrupt,
    ) -> Result<Self, PlaceError> {
        let candidates: &[&str] = match wanted {
            Some(EngineKind::Docker) => &["docker"],
            Some(EngineKind::Podman) => &["podman"],
            None => &["docker", "podman"],
        };
        let program = candidates
            .iter()
            .find(|program| on_path(program).is_some())
            .ok_or_else(|| PlaceError::NoEngine(candidates.join(" or ")))?;
        let engine = Self { program, interrupt, has_abandoned: Cell::new(false) };
        engine.check().map(|()| engine)
    }

    /// An error if the engine does not answer.
    pub(crate) fn check(&self) -> Result<(), PlaceError> {
        let answer = self.output_of(Command::new(self.program).args(["ps", "--quiet"]), FIRST_CALL);
        answer.map(drop).map_err(|said| PlaceError::EngineDown { engine: self.program, said })
    }

    /// `None` if the engine does not have it.
    pub(crate) fn image(&self, reference: &str) -> Option<Image> {
        let described = self.call(&["image", "inspect", "--", reference]).ok()?;
        serde_json::from_str::<Vec<Image>>(&described).ok()?.pop()
    }

    /// Pulls it if need be.
    pub(crate) fn obtain(&self, reference: &str) -> Result<Image, PlaceError> {
        let pull = || {
            let said = self.call(&["pull", "--", reference]).err().unwrap_or_default();
            self.image(reference).ok_or_else(|| self.failure(format!("pull the image `{reference}`"), said))
        };
        self.image(reference).map_or_else(pull, Ok)
    }

    /// That of a running container's first process.
    pub(crate) fn pid_of(&self, name: &str) -> Option<u32> {
        let pid = self.call(&["container", "inspect", "--format", "{{.State.Pid}}", "--", name]).ok()?;
        pid.trim().parse().ok().filter(|&pid| pid > 0)
    }

    /// The command's output, or else what it said of its failure.
    pub(super) fn call(&self, arguments: &[impl AsRef<str>]) -> Result<String, String> {
        self.run(Command::new(self.program).args(arguments.iter().map(AsRef::as_ref)))
    }

    pub(super) fn run(&self, command: &mut Command) -> Result<String, String> {
        self.run_with_remarks(command).map(|(output, _)| output)
    }

    /// Gives what it said on standard error as well.
    pub(super) fn run_with_remarks(&self, command: &mut Command) -> Result<(String, String), String> {
        self.output_of(command, LONGEST_CALL)
    }

    /// Turns what a failed call said into an error, blaming the engine if that has stopped.
    pub(super) fn failure(&self, action: String, said: String) -> PlaceError {
        let is_port =
            ["address already in use", "port is already allocated"].iter().any(|sign| said.contains(sign));
        let help = match is_port {
            true => "a port is taken: stop what is using it, or do not publish it",
            false => "the engine's own words above give the cause",
        };
        self.check().err().unwrap_or(PlaceError::Engine { action, said, help })
    }

    fn output_of(&self, command: &mut Command, limit: Duration) -> Result<(String, String), String> {
        let mut attempt = || {
            let [output, errors] = [in_memory()?, in_memory()?];
            // Its own process group keeps Ctrl-C from it.
            let mut child = command
                .stdin(Stdio::null())
                .stdout(output.try_clone()?)
                .stderr(errors.try_clone()?)
                .process_group(0)
                .spawn()?;
            let mut deadline = Instant::now() + limit;
            loop {
                if let Some(status) = child.try_wait()? {
                    return Ok(if status.success() {
                        Ok((contents(&output)?, contents(&errors)?))
                    } else {
                        Err(contents(&errors)?.trim().to_owned())
                    });
                }
                if self.interrupt.is_pending() {
                    deadline = deadline.min(Instant::now() + GRACE);
                }
                if Instant::now() > deadline {
                    self.has_abandoned.set(true);
                    // The group holds its plug-ins too.
                    let _ = rustix::process::kill_process_group(
                        rustix::process::Pid::from_child(&child),
                        rustix::process::Signal::KILL,
                    );
                    return child.wait().map(|_| Err("it did not answer in time".to_owned()));
                }
                std::thread::sleep(Duration::from_millis(4));
            }
        };
        attempt().unwrap_or_else(|cause: io::Error| Err(cause.to_string()))
    }
}

/// For a command that would go on making things long after we were killed.
#[allow(unsafe_code)]
pub(crate) fn end_with_us(command: &mut Command) -> &mut Command {
    let arrange =
        || Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?);
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(arrange) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entry_point_and_command_combine_as_the_engines_combine_them() {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let config = Config { entrypoint: Some(words("init")), cmd: Some(words("serve")), env: None };
        for (entrypoint, command, want) in [
            (None, "", "init serve"),
            (None, "other", "init other"),
            (Some("sh"), "", "sh"),
            (Some(""), "other", "other"),
        ] {
            assert_eq!(config.argv(entrypoint.map(words), words(command)), words(want));
        }
    }
}
