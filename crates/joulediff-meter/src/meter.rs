//! What every sensor offers, and how one can fail.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Microjoules, Watts};

/// A sensor. It is found and opened beforehand, so that reading it is cheap.
pub trait Meter: Send {
    /// Its channels and timing.
    fn spec(&self) -> &MeterSpec;

    /// Starts a window: every channel counts from zero at the next [`Meter::read`], and faults are forgotten.
    fn restart(&mut self);

    /// The energy of each channel of the spec since the window's first read; it never decreases.
    /// Call it at least once per `spec().max_gap`, because a counter that wraps twice looks like one that
    /// wrapped once. A channel that has failed keeps giving its fault until the next window.
    fn read(&mut self) -> Vec<Result<Microjoules, Fault>>;
}

/// What a meter covers, and how it must be read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MeterSpec {
    /// The name by which it is asked for.
    pub name: String,
    /// Its channels, of which the first is the best figure for the machine. They may overlap: never add them.
    pub channels: Vec<ChannelSpec>,
    /// The longest safe time between two reads.
    pub max_gap: Duration,
    /// The shortest window that it resolves to about 1%.
    pub min_window: Duration,
    /// What was left out on opening it, and why.
    pub notes: Vec<String>,
}

impl MeterSpec {
    /// A spec without notes.
    pub fn new(name: &str, channels: Vec<ChannelSpec>, max_gap: Duration, min_window: Duration) -> Self {
        Self { name: name.to_owned(), channels, max_gap, min_window, notes: Vec::new() }
    }
}

/// One cumulative energy figure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChannelSpec {
    /// Unique within its meter.
    pub name: String,
    /// The hardware that it includes, in words.
    pub covers: String,
}

impl ChannelSpec {
    /// A channel called `name`.
    pub fn new(name: impl Into<String>, covers: impl Into<String>) -> Self {
        Self { name: name.into(), covers: covers.into() }
    }
}

/// Why a channel's energy in the present window is unknown.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The read failed, or gave something other than a reading.
    #[error("the counter could not be read: {0}")]
    Unreadable(String),
    /// A counter for hardware that always draws power stood still.
    #[error("the counter stood still for {0:.1?}")]
    Frozen(Duration),
    /// The counter moved further than any machine could move it, as it seems to when it is reset.
    #[error("the counter jumped as if drawing {0}; it may have been reset")]
    Implausible(Watts),
    /// So long passed between two reads that a wrap may have gone unseen.
    #[error("the counter was not read for {0:.1?}, long enough to wrap unseen")]
    Gap(Duration),
}

/// Why a sensor cannot be used at all.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is its variant's documentation")]
pub enum MeterError {
    #[error("there are no energy counters under {}", path.display())]
    #[diagnostic(help(
        "virtual machines rarely have any. On Intel or AMD hardware, try `sudo modprobe intel_rapl_msr`; \
         in a container, mount the host's /sys and name it with --sysfs"
    ))]
    Absent { path: PathBuf },

    #[error("not allowed to read the energy counter {}", path.display())]
    #[diagnostic(help(
        "the kernel reserves it for root. To let your group read it, now and after every boot:\n  \
         echo \"z /sys/class/powercap/*/energy_uj 0440 root $(id -gn)\" | sudo tee /etc/tmpfiles.d/rapl.conf\n  \
         sudo systemd-tmpfiles --create /etc/tmpfiles.d/rapl.conf\n\
         Fine energy readings are a side channel (CVE-2020-8694), so trust everyone in that group."
    ))]
    Denied { path: PathBuf },

    #[error("cannot read {}: {cause}", path.display())]
    #[diagnostic(help("the driver is loaded but the hardware does not answer, as in some virtual machines"))]
    Unreadable { path: PathBuf, cause: io::Error },

    #[error("the energy counter {} did not advance in {waited:.1?}", path.display())]
    #[diagnostic(help("the firmware or a hypervisor shows the counter without feeding it"))]
    Frozen { path: PathBuf, waited: Duration },

    #[error("there is no meter called `{name}`")]
    #[diagnostic(help("choose one of: {known}"))]
    Unknown { name: String, known: String },
}
