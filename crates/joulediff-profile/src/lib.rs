//! Finds where processes spend their CPU time, by sampling their call stacks from outside.
//!
//! ```text
//! kernel ring buffers ─ perf ─▶ records ─ collector, unwind ─▶ addresses ─ symbolize ─▶ Profile
//!                     └──────────── while the work runs ────────────┘   └── afterwards ──┘
//! ```
//!
//! Nothing is loaded into the processes, and they need neither symbols nor frame pointers.
//!
//! ```no_run
//! use joulediff_profile::{Options, Sampler};
//!
//! let mut child = std::process::Command::new("sort").arg("words.txt").spawn()?;
//! let sampler = Sampler::attach(&[child.id()], &Options::default())?;
//! child.wait()?;
//! let profile = sampler.finish();
//! for sample in &profile.samples {
//!     let stack = &profile.stacks[sample.stack as usize];
//!     println!("{:?}", profile.frames[stack.frames[stack.subject] as usize].name);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arch;
mod collector;
mod elf;
mod error;
mod names;
mod perf;
mod profile;
mod root;
mod sampler;
mod space;
mod symbolize;
mod unwind;

pub use error::SamplerError;
pub use profile::{Frame, Module, ModuleKind, Profile, Sample, Stack};
pub use sampler::{Options, Sampler};
