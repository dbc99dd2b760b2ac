//! How often the gate and `bisect` are right, on a real program with a planted regression: `cargo bench --bench regressions`.
//! It needs git, make and permission to sample. It takes about eight minutes, and docs/regressions.md has the figures.

#[allow(dead_code, unused_imports, unused_macros, reason = "shared with the tests")]
#[path = "../tests/cli/support.rs"]
mod support;

use std::collections::BTreeMap;
use std::time::Instant;

use self::support::{Ran, Sandbox};

const WORK: &str = "./records --repo repo --build make --together --phases --json";

fn main() {
    for (case, rise, target) in
        [("15% more", 15, "fails at least 19 times"), ("unchanged", 0, "fails at most once")]
    {
        let sandbox = Sandbox::new();
        sandbox.history("repo", &format!("2 2:{rise}"));
        tally(&format!("The gate at 5%, {case} (target: {target})"), 20, |_| {
            let ran = sandbox.run(&format!("compare --rev c1 --rev c2 --fail-above 5 {WORK}"));
            format!("{}, exit status {}{}", ran.json()["gate"]["status"], ran.code.unwrap(), cause(&ran))
        });
    }
    // The commit that does not build is the first that a search tries, and the culprit moves from try to try.
    tally(
        "bisect, 32 commits, 10% more (target: the commit and the function at least 9 times)",
        10,
        |attempt| {
            let (sandbox, culprit) = (Sandbox::new(), [21, 2, 32, 9, 27, 14, 5, 19, 30, 12][attempt]);
            sandbox.history("repo", &format!("32 {culprit}:10 16:broken"));
            let ran = sandbox.run(&format!("bisect c1 c32 {WORK}"));
            let search = &ran.json()["bisect"];
            let is_right = search["culprit"]["id"] == sandbox.commit(&format!("c{culprit}"));
            let skipped = search["skipped"].as_array().unwrap().len();
            format!(
                "{}, {} commit, {skipped} skipped{}",
                search["outcome"],
                if is_right { "the right" } else { "not the right" },
                cause(&ran)
            )
        },
    );
    let sandbox = Sandbox::new();
    sandbox.history("repo", "32 16:broken");
    tally("bisect, no regression", 10, |_| {
        sandbox.run(&format!("bisect c1 c32 {WORK}")).json()["bisect"]["outcome"].to_string()
    });
}

fn cause(ran: &Ran) -> String {
    let comparison = &ran.json()["comparisons"][0];
    let [function, phase] = ["functions", "phases"].map(|list| comparison[list][0]["name"].as_str());
    function.zip(phase).map(|(function, phase)| format!(", {function} in {phase}")).unwrap_or_default()
}

fn tally(title: &str, tries: usize, attempt: impl Fn(usize) -> String) {
    let (began, mut counts) = (Instant::now(), BTreeMap::<String, usize>::new());
    (0..tries).for_each(|number| *counts.entry(attempt(number)).or_default() += 1);
    println!("{title}; {:.0} s a try", began.elapsed().as_secs_f64() / tries as f64);
    counts.iter().for_each(|(outcome, count)| println!("  {count:2} of {tries}: {outcome}"));
}
