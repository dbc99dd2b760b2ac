//! The real binary on real programs. No assertion rests on how fast the machine is.

mod billing;
mod compare;
mod explain;
mod fake_rapl;
mod powercap;
mod results;
mod resume;
mod support;
