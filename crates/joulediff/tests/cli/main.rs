//! The real binary on real programs. No assertion rests on how fast the machine is.

mod billing;
mod browser;
mod compare;
mod containers;
mod doubles;
mod experiment_files;
mod explain;
mod export;
mod fake_rapl;
mod import;
mod import_flaws;
mod machine;
mod meters;
mod page;
mod powercap;
mod proof;
mod published;
mod recordings;
mod reports;
mod results;
mod resume;
mod services;
mod studies;
mod support;
mod tuning;
