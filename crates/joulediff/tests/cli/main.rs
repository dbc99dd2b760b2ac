//! The real binary on real programs. No assertion rests on how fast the machine is.

mod billing;
mod compare;
mod containers;
mod experiment_files;
mod explain;
mod fake_rapl;
mod powercap;
mod proof;
mod results;
mod resume;
mod services;
mod studies;
mod support;
