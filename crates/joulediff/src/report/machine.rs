//! The terminal's reports of `doctor`, `calibrate` and `measure`.

use console::Style;

use super::plain;
use super::terminal::{indented, note, table};
use crate::calibration::fit::{Fitted, Trial};
use crate::machine::checkup::{Checkup, Finding, Status};
use crate::run::{Single, Total};
use crate::store::Kind;
use crate::words::{brief, count, joules, percent, signed_percent};

pub(crate) fn checkup(Checkup { sensors, checks, meter, baseline, .. }: &Checkup) -> String {
    let mut lines = Vec::new();
    for (title, findings) in [("Sensors", sensors), ("The machine", checks)] {
        lines.extend([String::new(), Style::new().bold().apply_to(title).to_string()]);
        lines.extend(findings.iter().flat_map(finding));
    }
    lines.extend([String::new(), format!("Experiments will use: {}.", plain(meter))]);
    lines.push(match baseline {
        Some(baseline) => {
            let sizes: Vec<String> = baseline.detectable.iter().map(|it| format!("{} in {} rounds", percent(it.change), it.rounds)).collect();
            let (noise, kind) = (percent(baseline.noise), baseline.kind.word());
            format!("Two runs of an empty loop differ by about {noise} ({kind}), so the smallest difference to expect to find is {}.", sizes.join(", or "))
        }
        None => "There is no baseline of its noise, which takes a meter that resolves half a second.".to_owned(),
    });
    if sensors.iter().any(|sensor| sensor.status != Status::Absent) {
        lines.push("Fine energy readings can leak other users' secrets (CVE-2020-8694): give access only to those you trust.".to_owned());
    }
    indented(&lines)
}

fn finding(Finding { name, status, text, fix }: &Finding) -> Vec<String> {
    let (mark, style) = match status {
        Status::Ok => ("ok", Style::new().green()),
        Status::Absent => ("-", Style::new().dim()),
        Status::Problem => ("!", Style::new().yellow()),
    };
    let fixes = fix
        .iter()
        .flat_map(|fix| fix.lines())
        .map(|line| format!("{:21}{}", "", Style::new().dim().apply_to(plain(line))));
    [format!("{:<3} {:<17}{}", style.apply_to(mark), plain(name), plain(text))]
        .into_iter()
        .chain(fixes)
        .collect()
}

pub(crate) fn calibration(Fitted { calibration, left_out, .. }: &Fitted, saved: &str) -> String {
    let change = |change: Option<f64>| change.map(signed_percent).unwrap_or_default();
    let row = |it: &Trial| {
        let figures = [
            joules(it.measured_j),
            joules(it.estimated_j),
            signed_percent(it.error),
            change(it.measured_change),
            change(it.estimated_change),
        ];
        [plain(&it.experiment), plain(&it.variant)].into_iter().chain(figures).collect()
    };
    let mut lines = vec![String::new()];
    if left_out.is_empty() {
        lines.push("Its error is not known: nothing can be left out of so few kinds of run.".to_owned());
    } else {
        let header =
            ["left out", "variant", "measured", "estimated", "error", "measured change", "estimated change"];
        lines.extend(table(&header, 2..7, left_out.iter().map(row)));
    }
    lines.extend([
        String::new(),
        plain(&format!(
            "From {}, the estimate is {}.",
            count(calibration.runs, "run"),
            calibration.describe()
        )),
    ]);
    lines.push(format!("Use it on like machines with --calibration {}", plain(&shell_words::quote(saved))));
    indented(&lines)
}

pub(crate) fn single(single: &Single) -> String {
    let has_idle = single.channels.iter().any(|it| it.above_idle_j.is_some());
    let figure = |value: Option<f64>, unit| value.map_or("-".to_owned(), |value| brief(value, unit));
    let row = |it: &Total| {
        let label = if it.kind == Kind::Measured { String::new() } else { format!("{}: ", it.kind.word()) };
        let remark =
            it.fault.as_ref().map_or(format!("{label}{}", it.covers), |fault| format!("invalid: {fault}"));
        let figures = [figure(it.energy_j, "J"), figure(it.power_w, "W")]
            .into_iter()
            .chain(has_idle.then(|| figure(it.above_idle_j, "J")));
        [plain(&it.name)].into_iter().chain(figures).chain([plain(&remark)]).collect()
    };
    let header: Vec<&str> = ["channel", "energy", "power"]
        .into_iter()
        .chain(has_idle.then_some("above idle"))
        .chain(["covers"])
        .collect();
    let mut facts = vec![
        format!("{} of wall time", brief(single.time_s, "s")),
        format!("{} of CPU time", brief(single.cpu_time_s, "s")),
    ];
    facts.extend(single.temperature_c.map(|celsius| format!("{celsius:.0} °C")));
    facts.extend(single.frequency_mhz.map(|megahertz| format!("{megahertz:.0} MHz")));
    let mut lines = vec![String::new()];
    lines.extend(table(&header, 1..header.len() - 1, single.channels.iter().map(row)));
    lines.extend([String::new(), format!("{}. Channels overlap: never add them.", facts.join(", "))]);
    lines.extend(single.warnings.iter().flat_map(note));
    indented(&lines)
}
