//! Running on another machine, through an agent there that is a copy of this program.
//!
//! ```text
//! runner: Task, CpuClock, Meter ── link ── ssh, or a guest's serial port ── agent: keepers, containers, meters
//! ```
//!
//! Everything is stamped where it happens, and brought onto the runner's clock by the measured offset.

pub(crate) mod agent;
mod clock;
mod link;
mod meter;
mod remote;
mod ssh;
mod task;
mod wire;

pub(crate) use self::link::Link;
pub(crate) use self::remote::Remote;
pub(crate) use self::ssh::{Connection, Dialler};
pub(crate) use self::task::FarSampler;
pub(super) use self::task::{FarTask, stage};
pub(super) use self::wire::Ask;
pub(crate) use self::wire::{Greeting, MeterRequest};
