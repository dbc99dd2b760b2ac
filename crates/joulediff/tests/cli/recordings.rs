//! Made-up recordings, in the forms that other tools write.

use std::fmt::Write;

use crate::support::Sandbox;

/// 2024-03-12 13:20:00 UTC, in Unix milliseconds.
pub const NOON: i64 = 1_710_249_600_000;

/// An EnergiBridge file with a row every 100 ms for `seconds`. `cells` gives those after the time, at some seconds in.
pub fn energibridge(columns: &str, start_ms: i64, seconds: i64, cells: impl Fn(f64) -> String) -> String {
    (0..=seconds * 10).fold(format!("Delta,Time,{columns}\n"), |mut text, row| {
        writeln!(
            text,
            "{},{},{}",
            if row == 0 { 0 } else { 99 },
            start_ms + row * 100,
            cells(row as f64 / 10.0)
        )
        .unwrap();
        text
    })
}

/// Two seconds of an AMD package at these watts.
pub fn steady(start_ms: i64, watts: f64) -> String {
    energibridge("CPU_ENERGY (J)", start_ms, 2, |time| (5000.25 + watts * time).to_string())
}

/// Runs of 12 s in turns, with the phases `load`, `sort` and `save` of 4 s each. The nth variant draws n more watts in
/// `sort`, and later runs a little more throughout. Only those that are `logged` have logs.
pub fn write_study(sandbox: &Sandbox, variants: &[&str], runs: usize, logged: impl Fn(usize) -> bool) {
    for (number, (run, variant)) in
        (1..).zip((0..runs).flat_map(|run| (0..variants.len()).map(move |it| (run, it))))
    {
        let (start, name, level) =
            (NOON + number * 60_000, variants[variant], 10.0 + (run * 7 % 5) as f64 / 50.0);
        let core = |time: f64| 900.5 + level * time + variant as f64 * (time - 4.0).clamp(0.0, 4.0);
        let cells = |time: f64| format!("{},{},3.5", core(time), 40.0 * time + core(time));
        let file = energibridge("CORE0_ENERGY (J),CPU_ENERGY (J),CPU_USAGE_0", start, 12, cells);
        sandbox.write(&format!("study/energy/{name}/run-{number}.tsv"), file);
        let line =
            |(end, phase)| format!("{} app-1  | 10%\r50%\r{phase} done in {run} ms\n", start / 1000 + end);
        let lines: String = [(4, "load"), (8, "sort"), (12, "save")].map(line).concat();
        if logged(variant) {
            sandbox.write(&format!("study/logs/{name}/run-{number}.txt"), format!("Started\n{lines}Ended\n"));
        }
    }
}

/// A plain table with a row for each of these energies.
pub fn totals(variants: &[(&str, &[f64])]) -> String {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["variant", "run", "energy_j", "time_s"]).unwrap();
    for (name, energies) in variants {
        for (run, energy) in (1..).zip(*energies) {
            table.write_record([name, &*run.to_string(), &energy.to_string(), "2"]).unwrap();
        }
    }
    String::from_utf8(table.into_inner().unwrap()).unwrap()
}
