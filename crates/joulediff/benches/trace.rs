//! Summing up a recording of 100 million calls, beside `uftrace report`: `cargo bench --bench trace`.
//! It needs uftrace, GNU time and 5 GB in the temporary folder. docs/tracing.md has the figures.

#[allow(dead_code, unused_imports, unused_macros, reason = "shared with the tests")]
#[path = "../tests/cli/support.rs"]
mod support;

use self::support::Sandbox;

fn main() {
    let sandbox = Sandbox::new();
    sandbox.build("cc", "copies.c", "copies", "-fno-builtin -U_FORTIFY_SOURCE -pthread");
    // The program makes a fifth more calls than it is told.
    sandbox.sh("uftrace record --force --no-event -A memcpy@arg3/u ./copies 83333334");
    println!("a recording of {} MB", sandbox.sh("du -s --block-size=MB uftrace.data | tr -cd 0-9"));
    let ours = concat!("'", env!("CARGO_BIN_EXE_joulediff"), "' trace uftrace.data");
    for (name, command) in [("joulediff trace", ours), ("uftrace report", "uftrace report --no-pager")] {
        let report = sandbox.sh(&format!("/usr/bin/time -o cost -f '%e s, %M kB at most' {command}"));
        println!("{name}: {}", sandbox.read("cost").trim());
        report
            .lines()
            .filter(|line| line.contains("memcpy") || line.contains("strlen"))
            .for_each(|line| println!("{line}"));
    }
}
