//! RAPL through the kernel's powercap interface (`Documentation/power/powercap/powercap.rst`).
//!
//! Every zone is a channel. The first channel, `total`, is the packages plus their DRAM. `core` and `uncore`
//! lie within a package, and `psys` contains the packages, so none of those is ever added.

mod counter;
mod probe;
mod zone;

use std::path::{Path, PathBuf};
use std::time::Duration;

use self::counter::Counter;
use self::zone::Domain;
use crate::{ChannelSpec, Fault, Meter, MeterError, MeterSpec, Microjoules, Timestamp};

pub(crate) const NAME: &str = "powercap";

/// Counters update about once a millisecond.
const MIN_WINDOW: Duration = Duration::from_millis(100);
/// Reads are spaced so that even a zone drawing this many watts cannot wrap between two.
const WRAP_GUARD_WATTS: f64 = 2_000.0;

struct Powercap {
    spec: MeterSpec,
    inputs: Vec<Input>,
}

struct Input {
    path: PathBuf,
    counter: Counter,
    in_total: bool,
}

pub(crate) fn open(sysfs: &Path) -> Result<Box<dyn Meter>, MeterError> {
    let (zones, notes) = probe::probe(zone::find(sysfs)?)?;
    let has = |domain| zones.iter().any(|usable| usable.zone.domain == domain);
    let (total, covers): (&[Domain], _) =
        match (has(Domain::Package), has(Domain::Dram), has(Domain::Platform)) {
            (true, true, _) => (&[Domain::Package, Domain::Dram], "all processor packages and their memory"),
            (true, false, _) => (&[Domain::Package], "all processor packages, without memory"),
            (false, _, true) => (&[Domain::Platform], "the platform as its maker defines it"),
            (false, _, false) => return Err(MeterError::Absent { path: sysfs.join("class/powercap") }),
        };

    let mut channels = vec![ChannelSpec::new("total", covers)];
    channels.extend(zones.iter().map(|usable| ChannelSpec::new(&usable.zone.name, usable.zone.covers())));
    let smallest_range = zones.iter().map(|usable| Microjoules(usable.range)).min().unwrap_or_default();
    let max_gap = Duration::from_secs_f64((smallest_range.joules().0 / WRAP_GUARD_WATTS).clamp(0.005, 30.0));
    let inputs = zones.into_iter().map(|usable| Input {
        counter: Counter::new(usable.range, probe::always_draws(usable.zone.domain)),
        in_total: total.contains(&usable.zone.domain),
        path: usable.zone.counter,
    });
    let spec = MeterSpec { notes, ..MeterSpec::new(NAME, channels, max_gap, MIN_WINDOW) };
    Ok(Box::new(Powercap { spec, inputs: inputs.collect() }))
}

impl Meter for Powercap {
    fn spec(&self) -> &MeterSpec {
        &self.spec
    }

    fn restart(&mut self) {
        self.inputs.iter_mut().for_each(|input| input.counter.restart());
    }

    fn read(&mut self) -> Vec<Result<Microjoules, Fault>> {
        let mut readings = vec![Ok(Microjoules(0))];
        for input in &mut self.inputs {
            let raw = zone::read_number(&input.path)
                .map_err(|cause| Fault::Unreadable(format!("{}: {cause}", input.path.display())));
            let reading = input.counter.advance(raw, Timestamp::now());
            if input.in_total {
                readings[0] = readings[0].clone().and_then(|sum| Ok(Microjoules(sum.0 + reading.clone()?.0)));
            }
            readings.push(reading);
        }
        readings
    }
}
