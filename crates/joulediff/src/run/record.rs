//! From what was observed to what is stored: the run's status, its readings and its warnings.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use joulediff_meter::Timestamp;

use super::lane::{Lane, Observation, Trouble};
use super::{Rig, RunError};
use crate::store::{Frame, Module, ModuleKind, Profile, Purpose, Reading, Run, Slot, Stack, Status, Warning};

/// Below this, starting the process is much of what is measured.
const SHORTEST_COMMAND: Duration = Duration::from_millis(5);

pub(super) struct Circumstances {
    pub(super) started: SystemTime,
    pub(super) suspended: bool,
    pub(super) cpus: usize,
}

pub(super) struct Finished {
    pub(super) run: Run,
    pub(super) warnings: Vec<Warning>,
    /// What to say if the experiment stops over this run. `None` if it is fine.
    pub(super) error: Option<RunError>,
}

impl Rig<'_> {
    pub(super) fn record(
        &self,
        slot: Slot,
        mut lane: Lane,
        profile: Option<joulediff_profile::Profile>,
        circumstances: &Circumstances,
    ) -> Finished {
        let cpu = lane.cpu_series();
        let clock = lane.task.clock().map(|clock| clock.name());
        let (seen, output) = (lane.seen, lane.task.finish());
        let duration = seen.end.since(seen.start);
        let readings = self.metering.readings(seen.start, &cpu, circumstances.cpus);
        let problem = self.problem(&seen, circumstances.suspended, &readings[0]);
        let name = &self.plan.variants[slot.variant].name;
        let output_tail = self.secrets.hide(&output.tail);
        let counts = problem.is_none() && slot.purpose == Purpose::Verdict;
        Finished {
            warnings: if counts { self.warnings(name, &seen, clock) } else { Vec::new() },
            error: problem.as_ref().map(|(_, detail, help)| RunError::Failed {
                what: self.secrets.hide(&format!("`{name}` {detail}")),
                output: output_tail.clone(),
                help: help.clone(),
            }),
            run: Run {
                slot,
                status: problem.as_ref().map_or(Status::Ok, |problem| problem.0),
                detail: problem.map(|problem| problem.1),
                started_ms: circumstances
                    .started
                    .duration_since(UNIX_EPOCH)
                    .map_or(0, |since| since.as_millis() as i64),
                duration,
                repeats: seen.repeats.max(1),
                cpu: clock.map(|clock| (clock, cpu)),
                readings,
                output_tail,
                profile: profile.map(|profile| stored_profile(profile, seen.start, seen.end)),
            },
        }
    }

    /// The status of a run that does not count, what happened to it, and what to do about it.
    fn problem(
        &self,
        seen: &Observation,
        suspended: bool,
        main: &Reading,
    ) -> Option<(Status, String, String)> {
        if suspended || (seen.paused && seen.trouble.is_none()) {
            let help =
                "keep the machine awake, as with `systemd-inhibit joulediff ...`, and continue with --resume";
            return Some((
                Status::Suspended,
                "was suspended or stopped part-way".to_owned(),
                help.to_owned(),
            ));
        }
        if let Some(trouble) = &seen.trouble {
            let status =
                if matches!(trouble, Trouble::TimedOut(_)) { Status::TimedOut } else { Status::Failed };
            let mut help = trouble.advice().to_owned();
            if matches!(trouble, Trouble::Exited(exit) if exit.code().is_some_and(|code| code < 126)) {
                help += "; if that status is normal for it, add --ignore-failure";
            }
            if !self.plan.effort.keep_going {
                help += ". --keep-going records such runs and carries on";
            }
            return Some((status, trouble.describe(), help));
        }
        let duration = seen.end.since(seen.start);
        // A window that is too short may truly hold no update; it is flagged as short instead.
        let is_still = duration >= self.metering.min_window()
            && main.series.between(0, duration.as_nanos() as i64) <= 0.0;
        let fault = main.fault.clone().or_else(|| is_still.then(|| "the counter stood still".to_owned()))?;
        let help = "check the sensor and continue with --resume, or start again with --meter estimate";
        Some((Status::Invalid, format!("could not be measured: {fault}"), help.to_owned()))
    }

    fn warnings(&self, name: &str, seen: &Observation, clock: Option<&str>) -> Vec<Warning> {
        let name = self.secrets.hide(name);
        let (window, least) = (seen.end.since(seen.start), self.metering.min_window());
        let mut warnings = Vec::new();
        if window < least {
            let message = format!(
                "`{name}` runs for less than the {least:?} that the meter needs, so its energy is coarse."
            );
            let help = "give it more to do; it is not repeated within a window if it has prepare or conclude commands, or under --no-repeat";
            warnings.push(Warning::new("short-run", message).with_help(help));
        } else if window / seen.repeats.max(1) < SHORTEST_COMMAND {
            let message = format!(
                "`{name}` runs for less than {SHORTEST_COMMAND:?}, so starting it is much of what is measured."
            );
            warnings.push(Warning::new("short-run", message).with_help("give it more to do"));
        }
        if seen.left_running {
            let linger = humantime::format_duration(self.plan.protocol.linger);
            let message = format!(
                "`{name}` left processes running. They were billed for up to {linger} and then ended."
            );
            let help =
                "--linger sets how long to wait for them; start a server that should stay with --setup";
            warnings.push(Warning::new("left-running", message).with_help(help));
        }
        if seen.failure_ignored {
            warnings.push(Warning::new(
                "failure-ignored",
                format!("`{name}` exited with a status other than 0, and was counted as asked."),
            ));
        }
        if clock == Some("process-tree") {
            let message =
                "CPU time was read from /proc, which misses the children of a program that ignores SIGCHLD.";
            warnings.push(
                Warning::new("cpu-time-from-proc", message)
                    .with_help("`sudo sysctl kernel.perf_event_paranoid=2` allows a complete count"),
            );
        }
        warnings
    }
}

fn stored_profile(profile: joulediff_profile::Profile, start: Timestamp, end: Timestamp) -> Profile {
    use joulediff_profile::ModuleKind as Sampled;
    let within = profile.samples.iter().filter(|sample| (start.0..=end.0).contains(&sample.time_ns));
    let mut samples: Vec<(i64, u32)> =
        within.map(|sample| ((sample.time_ns - start.0) as i64, sample.stack)).collect();
    samples.sort_unstable();
    let module = |module: joulediff_profile::Module| Module {
        kind: match module.kind {
            Sampled::Program => ModuleKind::Program,
            Sampled::Library => ModuleKind::Library,
            Sampled::Kernel => ModuleKind::Kernel,
            Sampled::Jit => ModuleKind::Jit,
            _ => ModuleKind::Unknown,
        },
        library: module.library,
        path: module.path,
        build_id: module.build_id,
    };
    Profile {
        period: profile.period,
        includes_kernel: profile.includes_kernel,
        lost: profile.lost,
        samples,
        stacks: profile
            .stacks
            .into_iter()
            .map(|stack| Stack { frames: stack.frames, subject: stack.subject })
            .collect(),
        frames: profile
            .frames
            .into_iter()
            .map(|it| Frame { module: it.module, name: it.name, address: it.address })
            .collect(),
        modules: profile.modules.into_iter().map(module).collect(),
    }
}
