//! Energy readings on Linux.
//!
//! A [`Meter`] is a sensor that yields channels of cumulative energy. Where a machine has none, a
//! [`PowerModel`] estimates energy from the CPU time that a [`cpu::CpuClock`] reports. [`choose`] picks
//! between the two and says why each sensor was passed over. The two kinds are separate types, so that an
//! estimate cannot pass for a measurement.
//!
//! ```
//! use joulediff_meter::{Request, Source, choose};
//!
//! let choice = choose(&Request::Automatic, "/sys".as_ref())?;
//! for rejected in &choice.passed_over {
//!     println!("not using {}: {}", rejected.name, rejected.error);
//! }
//! match choice.source {
//!     Source::Measured(meter) => println!("measuring with {}", meter.spec().name),
//!     Source::Estimated(model) => println!("estimating for {}", model.family),
//! }
//! # Ok::<(), joulediff_meter::MeterError>(())
//! ```

mod choice;
mod clock;
pub mod cpu;
mod estimate;
mod meter;
mod powercap;
mod units;

pub use choice::{Choice, PassedOver, Request, Source, choose};
pub use clock::{Timestamp, time_suspended};
pub use estimate::{PowerModel, Processor};
pub use meter::{ChannelSpec, Fault, Meter, MeterError, MeterSpec};
pub use units::{Joules, Microjoules, Watts, with_prefix};
