//! joulediff tells which variant of some software uses more energy, by how much, and why.
//!
//! Data flows one way, and only `cli` prints or exits:
//!
//! ```text
//! cli ─▶ experiment ─▶ run ─▶ store ─▶ analysis ─▶ report
//!         (the plan)    │
//!                     place (where work runs)
//! ```

mod analysis;
mod cli;
mod experiment;
mod interrupt;
mod place;
mod report;
mod run;
mod secrets;
mod store;

fn main() -> std::process::ExitCode {
    cli::main()
}
