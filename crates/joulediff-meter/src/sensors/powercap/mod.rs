//! RAPL through the kernel's powercap interface (`Documentation/power/powercap/powercap.rst`).

mod zone;

use std::path::Path;
use std::time::Duration;

use super::rapl::{self, Zone};
use crate::gauge::Assembly;
use crate::{MeterError, SensorRequest};

const MIRROR_TRIES: usize = 9;

pub(super) fn open(request: &SensorRequest, sysfs: &Path) -> Result<Assembly, MeterError> {
    let (zones, mut notes) = rapl::sift(zone::find(sysfs)?, |path| MeterError::Denied { path })?;
    let mut distinct: Vec<Zone> = Vec::new();
    for zone in zones {
        match distinct.iter().find(|kept| is_copy(&zone, kept)) {
            Some(kept) => {
                notes.push(format!("{} is left out: it shows the same counter as {}", zone.name, kept.name))
            }
            None => distinct.push(zone),
        }
    }
    rapl::assemble(request, (distinct, notes), sysfs.join("class/powercap"))
}

/// Some kernels give an AMD package one zone per die, each showing the whole package, while the dies of
/// Intel's multi-die packages are truly separate. A mirror, read between two reads of its original,
/// always falls between them; a counter of its own practically never does.
fn is_copy(zone: &Zone, original: &Zone) -> bool {
    if zone.name == original.name {
        return true;
    }
    if without_die(&zone.name) != without_die(&original.name) {
        return false;
    }
    let falls_between = || {
        std::thread::sleep(Duration::from_millis(2));
        let values = [original, zone, original].map(|zone| (zone.read)().ok());
        values.iter().all(Option::is_some) && values.is_sorted()
    };
    (0..MIRROR_TRIES).filter(|_| falls_between()).count() > MIRROR_TRIES / 2
}

/// A zone's socket, and what it is within that.
fn without_die(name: &str) -> (&str, Option<&str>) {
    let (top, child) = name.split_once('/').map_or((name, None), |(top, child)| (top, Some(child)));
    (top.split("-die-").next().unwrap_or(top), child)
}
