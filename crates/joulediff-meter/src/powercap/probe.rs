//! Trying each zone before it is trusted: can it be read, does it move, and is it a copy of another?

use std::io;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::zone::{Domain, Zone, read_number};
use crate::MeterError;

/// How long a counter gets to show that it moves.
const PATIENCE: Duration = Duration::from_millis(1200);
const MIRROR_TRIES: usize = 9;

pub(super) struct Usable {
    pub(super) zone: Zone,
    pub(super) range: u64,
    first: u64,
}

/// Sorts `zones` into those to use and notes on the others. Trouble with a package is an error, because
/// a total without it would be wrong rather than narrower.
pub(super) fn probe(zones: Vec<Zone>) -> Result<(Vec<Usable>, Vec<String>), MeterError> {
    let has_package = zones.iter().any(|zone| zone.domain == Domain::Package);
    let mut notes = Vec::new();
    let mut reject = |zone: &Zone, error: MeterError| {
        if zone.domain == Domain::Package || (!has_package && zone.domain == Domain::Platform) {
            return Err(error);
        }
        notes.push(format!("{} is left out: {error}", zone.name));
        Ok(())
    };

    let mut readable = Vec::new();
    for zone in zones {
        match read(&zone.counter).and_then(|first| Ok((first, range_of(&zone)?))) {
            Ok((first, range)) => readable.push(Usable { zone, range, first }),
            Err(error) => reject(&zone, error)?,
        }
    }

    let started = Instant::now();
    while readable.iter().any(is_frozen) && started.elapsed() < PATIENCE {
        sleep(Duration::from_millis(5));
    }
    let (frozen, moving): (Vec<_>, Vec<_>) = readable.into_iter().partition(is_frozen);
    for Usable { zone, .. } in frozen {
        reject(&zone, MeterError::Frozen { path: zone.counter.clone(), waited: PATIENCE })?;
    }

    let mut distinct: Vec<Usable> = Vec::new();
    for candidate in moving {
        match distinct.iter().find(|kept| is_copy(&candidate.zone, &kept.zone)) {
            Some(kept) => notes.push(format!(
                "{} is left out: it shows the same counter as {}",
                candidate.zone.name, kept.zone.name
            )),
            None => distinct.push(candidate),
        }
    }
    Ok((distinct, notes))
}

pub(super) fn always_draws(domain: Domain) -> bool {
    matches!(domain, Domain::Package | Domain::Dram | Domain::Platform)
}

fn is_frozen(usable: &Usable) -> bool {
    always_draws(usable.zone.domain) && read_number(&usable.zone.counter).is_ok_and(|now| now == usable.first)
}

/// Some kernels give an AMD package one zone per die, each showing the whole package, while the dies of
/// Intel's multi-die packages are truly separate. A mirror, read between two reads of its original,
/// always falls between them; a counter of its own practically never does.
fn is_copy(zone: &Zone, original: &Zone) -> bool {
    if zone.name == original.name {
        return true;
    }
    if zone.socket_and_domain() != original.socket_and_domain() {
        return false;
    }
    let falls_between = || {
        sleep(Duration::from_millis(2));
        let values = [original, zone, original].map(|zone| read_number(&zone.counter).ok());
        values.iter().all(Option::is_some) && values.is_sorted()
    };
    (0..MIRROR_TRIES).filter(|_| falls_between()).count() > MIRROR_TRIES / 2
}

fn range_of(zone: &Zone) -> Result<u64, MeterError> {
    let path = zone.directory.join("max_energy_range_uj");
    match read(&path)? {
        0 => Err(MeterError::Unreadable { path, cause: io::Error::other("the range is zero") }),
        range => Ok(range),
    }
}

fn read(path: &Path) -> Result<u64, MeterError> {
    read_number(path).map_err(|cause| match cause.kind() {
        io::ErrorKind::PermissionDenied => MeterError::Denied { path: path.to_owned() },
        _ => MeterError::Unreadable { path: path.to_owned(), cause },
    })
}
