//! Running in a Docker or Podman container. The image is not changed: the keeper is mounted from outside.

pub(crate) mod compose;
mod compose_file;
mod engine;
mod gate;
mod labels;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub(crate) use self::engine::{Engine, Image, end_with_us};
use self::gate::{ENTRY_POINT, Gate, Job, LOADER_VARIABLES, MOUNT_POINT};
use self::labels::Unit;
use super::host::Host;
use super::{Place, PlaceError, Staging, Task};
use crate::experiment::{Container, EngineKind, Program};
use crate::interrupt::Interrupt;

pub(crate) const WRAPPER_MOUNT_POINT: &str = "/.joulediff-trace";

/// What all of an experiment's containers share.
pub(crate) struct Containers {
    pub(crate) engine: Rc<Engine>,
    /// What relative paths start from.
    pub(crate) directory: PathBuf,
    pub(crate) scratch: PathBuf,
    pub(crate) sysfs: PathBuf,
    /// The addresses that ports are published on.
    pub(crate) addresses: Vec<IpAddr>,
}

/// A port of a container, and the one on the host's loopback address that leads to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Port {
    pub(crate) inside: u16,
    pub(crate) outside: u16,
}

/// How a container is joined to the rest of its run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Mooring {
    /// As the engine's `--network` takes it; `None` for its default.
    pub(crate) network: Option<String>,
    pub(crate) publish: Vec<Port>,
    /// Host names that are to mean the container itself.
    pub(crate) aliases: Vec<String>,
}

/// One container.
pub(crate) struct InContainer<'a> {
    pub(crate) containers: &'a Containers,
    pub(crate) container: &'a Container,
    pub(crate) image: &'a Image,
    pub(crate) mooring: &'a Mooring,
    /// Set by staging, for others to share its network by.
    pub(crate) name: std::cell::OnceCell<String>,
}

impl Containers {
    /// Finds the engine, and clears up after an earlier joulediff that was killed.
    pub(crate) fn connect(
        wanted: Option<EngineKind>,
        host: &Host,
        scratch: &Path,
        interrupt: &'static Interrupt,
    ) -> Result<Self, PlaceError> {
        let engine = Rc::new(Engine::connect(wanted, interrupt)?);
        engine.remove_abandoned();
        let (directory, sysfs) = (host.directory.clone(), host.sysfs.clone());
        Ok(Self {
            engine,
            directory,
            scratch: scratch.to_owned(),
            sysfs,
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
        })
    }
}

impl Place for InContainer<'_> {
    fn stage(&self, program: &Program, staging: &Staging) -> Result<Task, PlaceError> {
        let Containers { engine, scratch, .. } = self.containers;
        let (gate, unit) = (Rc::new(Gate::prepare(scratch, staging)?), Unit::container(engine));
        self.name.get_or_init(|| unit.name.clone());
        engine
            .call(&self.arguments(program, staging, &unit, &gate)?)
            .map_err(|said| engine.failure("start a container".to_owned(), said))?;
        let config = &self.image.config;
        let argv = config.argv(self.container.entrypoint.clone(), program.argv()?);
        gate.admit(
            self.containers,
            &Job { argv, program, staging, inherited: LOADER_VARIABLES.map(|name| config.variable(name)) },
            (unit, Rc::clone(&gate)),
        )
    }
}

impl InContainer<'_> {
    fn arguments(
        &self,
        program: &Program,
        staging: &Staging,
        unit: &Unit,
        gate: &Gate,
    ) -> Result<Vec<String>, PlaceError> {
        // With `--rm` it goes as soon as the gate does, even if we were killed. A health check would be billed.
        let mut words: Vec<String> =
            ["run", "--detach", "--rm", "--no-healthcheck"].map(str::to_owned).into();
        words.extend([format!("--name={}", unit.name), format!("--entrypoint={ENTRY_POINT}")]);
        words.extend(unit.labels().map(|(name, value)| format!("--label={name}={value}")));
        words.push(mount(gate.directory(), MOUNT_POINT) + ",readonly");
        words.extend(staging.wrapper.iter().map(|wrapper| mount(&wrapper.folder, WRAPPER_MOUNT_POINT)));
        words.extend(has_selinux().then(|| "--security-opt=label=disable".to_owned()));
        let Mooring { network, publish, aliases } = self.mooring;
        words.extend(network.iter().map(|network| format!("--network={network}")));
        for &address in &self.containers.addresses {
            words.extend(
                publish
                    .iter()
                    .map(|it| format!("--publish={}:{}", SocketAddr::new(address, it.outside), it.inside)),
            );
        }
        words.extend(aliases.iter().map(|alias| format!("--add-host={alias}:127.0.0.1")));
        words.extend(program.directory.iter().map(|directory| format!("--workdir={directory}")));
        for volume in &self.container.volumes {
            words.push(format!("--volume={}", bind_mount(volume, &self.containers.directory)?));
        }
        words.extend(self.container.options.iter().cloned().chain([self.image.id.clone()]));
        Ok(words)
    }
}

/// The flag that mounts a folder of ours. Its value is a line of CSV.
fn mount(folder: &Path, target: &str) -> String {
    let source = format!("source={}", folder.display());
    let source =
        if source.contains([',', '"']) { format!("\"{}\"", source.replace('"', "\"\"")) } else { source };
    format!("--mount=type=bind,{source},target={target}")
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
