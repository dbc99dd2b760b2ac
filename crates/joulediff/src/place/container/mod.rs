//! Running in a Docker or Podman container. The image is not changed: the keeper is mounted from outside.

pub(crate) mod compose;
mod compose_file;
mod engine;
mod gate;
mod labels;

use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use self::engine::{Engine, Image};
use self::gate::{ENTRY_POINT, Gate, Job, MOUNT_POINT};
use self::labels::Unit;
use super::{Place, PlaceError, Staging, Task};
use crate::experiment::{Container, Program};

/// What all of an experiment's containers share.
pub(crate) struct Containers {
    pub(crate) engine: Rc<Engine>,
    /// What relative paths start from.
    pub(crate) directory: PathBuf,
    pub(crate) scratch: PathBuf,
    pub(crate) sysfs: PathBuf,
}

/// A port of a container, and the one on the host's loopback address that leads to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Port {
    pub(crate) inside: u16,
    pub(crate) outside: u16,
}

/// One container.
pub(crate) struct InContainer<'a> {
    pub(crate) containers: &'a Containers,
    pub(crate) container: &'a Container,
    pub(crate) image: &'a Image,
    /// As the engine's `--network` takes it; `None` for its default.
    pub(crate) network: Option<String>,
    pub(crate) publish: Vec<Port>,
    /// Host names that are to mean the container itself.
    pub(crate) aliases: Vec<String>,
    /// Set by staging, for others to share its network by.
    pub(crate) name: std::cell::OnceCell<String>,
}

impl Place for InContainer<'_> {
    fn stage(&self, program: &Program, staging: &Staging) -> Result<Task, PlaceError> {
        let Containers { engine, scratch, .. } = self.containers;
        let (gate, unit) = (Rc::new(Gate::prepare(scratch, staging)?), Unit::container(engine));
        self.name.get_or_init(|| unit.name.clone());
        engine
            .call(&self.arguments(program, &unit, &gate)?)
            .map_err(|said| engine.failure("start a container".to_owned(), said))?;
        let config = &self.image.config;
        let argv = config.argv(self.container.entrypoint.clone(), program.argv()?);
        gate.admit(
            self.containers,
            &Job { argv, program, staging, preloaded: config.variable("LD_PRELOAD") },
            (unit, Rc::clone(&gate)),
        )
    }
}

impl InContainer<'_> {
    fn arguments(&self, program: &Program, unit: &Unit, gate: &Gate) -> Result<Vec<String>, PlaceError> {
        // With `--rm` it goes as soon as the gate does, even if we were killed. A health check would be billed.
        let mut words: Vec<String> =
            ["run", "--detach", "--rm", "--no-healthcheck"].map(str::to_owned).into();
        words.extend([format!("--name={}", unit.name), format!("--entrypoint={ENTRY_POINT}")]);
        words.extend(unit.labels().map(|(name, value)| format!("--label={name}={value}")));
        let source = format!("source={}", gate.directory().display());
        let source =
            if source.contains([',', '"']) { format!("\"{}\"", source.replace('"', "\"\"")) } else { source };
        words.push(format!("--mount=type=bind,{source},target={MOUNT_POINT},readonly"));
        words.extend(has_selinux().then(|| "--security-opt=label=disable".to_owned()));
        words.extend(self.network.iter().map(|network| format!("--network={network}")));
        words.extend(
            self.publish.iter().map(|port| format!("--publish=127.0.0.1:{}:{}", port.outside, port.inside)),
        );
        words.extend(self.aliases.iter().map(|alias| format!("--add-host={alias}:127.0.0.1")));
        words.extend(program.directory.iter().map(|directory| format!("--workdir={directory}")));
        for volume in &self.container.volumes {
            words.push(format!("--volume={}", bind_mount(volume, &self.containers.directory)?));
        }
        words.extend(self.container.options.iter().cloned().chain([self.image.id.clone()]));
        Ok(words)
    }
}

/// The source is always a path, and must exist: an engine would make it, as root, or take it for a volume that
/// outlives us.
fn bind_mount(volume: &str, directory: &Path) -> Result<String, PlaceError> {
    let (source, rest) = volume.split_once(':').unwrap_or((volume, volume));
    let path = directory.join(source);
    let source = path.canonicalize().map_err(|cause| crate::experiment::PlanError::Missing {
        what: "volume",
        path,
        cause,
    })?;
    Ok(format!("{}:{rest}", source.display()))
}

/// SELinux would keep a confined container from our socket.
fn has_selinux() -> bool {
    Path::new("/sys/fs/selinux/enforce").exists()
}
