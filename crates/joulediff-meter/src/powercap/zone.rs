//! Finding RAPL's zones in sysfs.
//!
//! `class/powercap` lists zones and subzones flat, as `TYPE:ID` and `TYPE:ID:ID`. The ids follow the order
//! of registration and mean nothing, so a zone is identified by its `name` and its parent's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::MeterError;

/// The interfaces to the same counters, best first. Only one is used.
const CONTROL_TYPES: [&str; 2] = ["intel-rapl", "intel-rapl-mmio"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Domain {
    Package,
    /// Nested under a package in sysfs, but not part of its energy.
    Dram,
    Core,
    Uncore,
    Platform,
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Zone {
    /// Such as `package-0` or `package-1/dram`.
    pub(super) name: String,
    pub(super) domain: Domain,
    pub(super) directory: PathBuf,
    pub(super) counter: PathBuf,
}

impl Zone {
    /// The name without its die, so that zones which could mirror each other compare equal.
    pub(super) fn socket_and_domain(&self) -> (&str, Option<&str>) {
        let (top, child) =
            self.name.split_once('/').map_or((&*self.name, None), |(top, child)| (top, Some(child)));
        (top.split("-die-").next().unwrap_or(top), child)
    }

    pub(super) fn covers(&self) -> &'static str {
        match self.domain {
            Domain::Package => "one processor package or die: cores, caches and controllers",
            Domain::Dram => "the memory of one socket",
            Domain::Core => "part of the package: all its cores on Intel, only its first core on AMD",
            Domain::Uncore => "part of the package: its integrated graphics",
            Domain::Platform => "the platform as its maker defines it, packages included",
            Domain::Other => "a RAPL zone of unknown extent",
        }
    }
}

/// The zones of the best control type, sorted by name.
pub(super) fn find(sysfs: &Path) -> Result<Vec<Zone>, MeterError> {
    let class = sysfs.join("class/powercap");
    let mut directories = BTreeMap::new();
    collect(&class, &mut directories);
    if directories.is_empty() {
        for control in CONTROL_TYPES {
            collect(&sysfs.join("devices/virtual/powercap").join(control), &mut directories);
        }
    }
    let of_type = |control: &str| {
        let ids = directories.keys().filter(|id| id.split(':').next() == Some(control));
        let mut zones: Vec<Zone> = ids.filter_map(|id| describe(id, &directories)).collect();
        zones.sort_by(|a, b| a.name.cmp(&b.name));
        (!zones.is_empty()).then_some(zones)
    };
    CONTROL_TYPES.into_iter().find_map(of_type).ok_or(MeterError::Absent { path: class })
}

/// Gathers zone directories by id, so that a subzone met both flat and nested counts once.
fn collect(parent: &Path, directories: &mut BTreeMap<String, PathBuf>) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let id = entry.file_name().to_string_lossy().into_owned();
        if id.contains(':') && !directories.contains_key(&id) {
            directories.insert(id, entry.path());
            collect(&entry.path(), directories);
        }
    }
}

fn describe(id: &str, directories: &BTreeMap<String, PathBuf>) -> Option<Zone> {
    let name_of =
        |id: &str| Some(fs::read_to_string(directories.get(id)?.join("name")).ok()?.trim().to_owned());
    let own = name_of(id)?;
    let domain = match own.split('-').next()? {
        "package" => Domain::Package,
        "dram" => Domain::Dram,
        "core" => Domain::Core,
        "uncore" => Domain::Uncore,
        "psys" => Domain::Platform,
        _ => Domain::Other,
    };
    let name = match id.rsplit_once(':').and_then(|(parent, _)| name_of(parent)) {
        Some(parent) => format!("{parent}/{own}"),
        None => own,
    };
    let directory = directories[id].clone();
    Some(Zone { name, domain, counter: directory.join("energy_uj"), directory })
}

/// Reads a file that holds one integer. It is opened anew each time, since a zone disappears when its
/// package goes offline and is another file when it returns.
pub(super) fn read_number(path: &Path) -> io::Result<u64> {
    let mut buffer = [0; 32];
    let mut length = 0;
    // A tree mirrored into ordinary files, as for a guest machine, is empty for a moment at each update.
    for _ in 0..50 {
        length = File::open(path)?.read(&mut buffer)?;
        if length > 0 {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let text = String::from_utf8_lossy(&buffer[..length]);
    let text = text.trim();
    text.parse().map_err(|_| io::Error::new(io::ErrorKind::InvalidData, format!("{text:?} is not a number")))
}
