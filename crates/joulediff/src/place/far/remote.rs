//! A machine that is reached by ssh for the length of an experiment, and reached again if the link is lost.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use joulediff_meter::{Meter, MeterError, Timestamp};

use super::link::Link;
use super::meter::{FarMeter, Opened};
use super::ssh::{Connection, Dialler};
use super::task;
use super::wire::{Ask, Facts, MeterRequest};
use crate::experiment::{Program, Ssh};
use crate::place::container::{Image, Mooring};
use crate::place::{PlaceError, Refusal, Staging, Task};

/// Beyond its patience, this is how long an agent may take to end its programs.
const TIME_TO_END: Duration = Duration::from_secs(3);
/// A lost machine is tried for so many times the patience.
const TRIES: u32 = 20;

pub(crate) struct Remote {
    ssh: Ssh,
    dialler: Dialler,
    /// Its address from here.
    pub(crate) host_name: String,
    connection: Mutex<Connection>,
    /// All that were asked for, to be asked for again after a loss.
    meters: Mutex<Vec<MeterRequest>>,
}

impl Remote {
    pub(crate) fn connect(ssh: &Ssh, dialler: Dialler) -> Result<Arc<Self>, PlaceError> {
        let connection = Mutex::new(dialler.over_ssh(ssh)?);
        let host_name =
            ssh.address.clone().or_else(|| dialler.host_name(ssh)).unwrap_or_else(|| ssh.destination.clone());
        Ok(Arc::new(Self { ssh: ssh.clone(), dialler, host_name, connection, meters: Mutex::default() }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.ssh.destination
    }

    pub(super) fn patience(&self) -> Duration {
        self.dialler.greeting.patience
    }

    pub(crate) fn link(&self) -> Arc<Link> {
        Arc::clone(&lock(&self.connection).link)
    }

    pub(crate) fn facts(&self) -> Facts {
        lock(&self.connection).facts.clone()
    }

    /// Its scratch folder, and that of its caches.
    pub(crate) fn folders(&self) -> [PathBuf; 2] {
        let facts = self.facts();
        [facts.scratch, facts.caches]
    }

    /// Connects again if the link was lost, once the old agent must have noticed that too and ended its programs.
    pub(crate) fn mend(&self) -> Result<(), PlaceError> {
        // A link that has just died is not known to be lost until it is tried.
        let _ = self.link().ask::<()>(Ask::Ping);
        let Some(loss) = self.link().loss() else { return Ok(()) };
        let (interrupt, patience) = (self.dialler.interrupt, self.patience());
        interrupt.sleep(loss.at.plus(patience + TIME_TO_END).since(Timestamp::now()))?;
        let deadline = Timestamp::now().plus(patience * TRIES);
        let with_meters = |connection: Connection| {
            let requests = lock(&self.meters).clone();
            requests
                .into_iter()
                .try_for_each(|it| connection.link.ask::<Opened>(Ask::OpenMeter(it)).map(drop))
                .map(|()| connection)
        };
        let connection = loop {
            match self.dialler.over_ssh(&self.ssh).and_then(with_meters) {
                Err(PlaceError::Unreachable { .. } | PlaceError::LinkLost(_))
                    if Timestamp::now() < deadline =>
                {
                    interrupt.sleep(patience / 3)?;
                }
                other => break other?,
            }
        };
        let old = std::mem::replace(&mut *lock(&self.connection), connection);
        drop(old);
        Ok(())
    }

    pub(crate) fn open_meter(self: &Arc<Self>, request: MeterRequest) -> Result<Box<dyn Meter>, MeterError> {
        let mut meters = lock(&self.meters);
        meters.push(request.clone());
        let opened = self
            .link()
            .ask::<Opened>(Ask::OpenMeter(request))
            .unwrap_or_else(|it| Err((Refusal::of(it), false)));
        match opened.map_err(|(it, is_absence)| {
            (format!("on `{}`, {}", self.name(), it.problem), it.help, is_absence)
        }) {
            Ok(spec) => Ok(Box::new(FarMeter::new(Arc::clone(self), meters.len() - 1, spec))),
            Err((what, help, true)) => Err(MeterError::Missing { what, help }),
            Err((problem, help, false)) => Err(MeterError::Failed { problem, help }),
        }
    }

    pub(crate) fn is_free(&self, port: u16) -> bool {
        self.link().ask(Ask::IsFree(port)).unwrap_or(true)
    }

    pub(crate) fn image(&self, name: &str) -> Result<Image, PlaceError> {
        self.link().ask(Ask::Image(name.to_owned()))
    }

    /// As [`crate::place::Place::stage`]. Also gives the name of its container, if it has one.
    pub(crate) fn stage(
        &self,
        program: &Program,
        staging: &Staging,
        mooring: &Mooring,
    ) -> Result<(Task, Option<String>), PlaceError> {
        task::stage(&self.link(), program, staging, mooring)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
