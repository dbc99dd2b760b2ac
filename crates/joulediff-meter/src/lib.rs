//! Energy readings on Linux.
//!
//! ```
//! let found = joulediff_meter::measure(|| (0..1000).map(|number| number.to_string()).collect::<String>())?;
//! println!("{found}");
//! # Ok::<(), joulediff_meter::MeterError>(())
//! ```
//!
//! [`measure`] and [`Session`] repeat a closure until the meter can resolve it, and take off idle power. Below them,
//! a [`SensorRequest`] opens one sensor, and a [`Recorder`] reads several at once. The features `network` (Redfish,
//! Shelly, Tasmota) and `nvml` are on by default.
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
mod conditions;
pub mod cpu;
mod estimate;
mod gauge;
mod idle;
mod meter;
mod recorder;
mod request;
mod sensors;
mod session;
mod sysfs;
mod units;

pub use choice::{Choice, PassedOver, Request, Source, choose, local_sensors, processor_sensors};
pub use clock::{Timestamp, time_suspended};
pub use conditions::Conditions;
pub use estimate::{PowerModel, Processor};
pub use idle::Idle;
pub use meter::{ChannelSpec, Extent, Fault, Meter, MeterError, MeterSpec};
pub use recorder::{Recorder, Trace};
pub use request::SensorRequest;
pub use session::{Basis, Measurement, Session, measure};
pub use sysfs::beside_sysfs;
pub use units::{Joules, Microjoules, Watts, with_prefix};
