//! joulediff tells which variant of some software uses more energy, by how much, and why.
//!
//! Data flows one way, and only `cli` prints or exits:
//!
//! ```text
//!        import ─────────────┐           ┌─────▶ export
//!                            ▼           │
//! experiment ─▶ run ─────▶ store ─▶ analysis ─▶ report
//! (the plan)     │
//!      ▲       place (where work runs)
//!    bench     trace (uftrace and strace)
//! ```

mod analysis;
mod bench;
mod calibration;
mod cli;
mod experiment;
mod export;
mod files;
mod import;
mod interrupt;
mod machine;
mod patterns;
mod place;
mod report;
mod run;
mod secrets;
mod store;
mod trace;
mod words;

fn main() -> std::process::ExitCode {
    cli::main()
}
