//! From the tuning that is wanted to the writes that give it, and those that undo it. Nothing is changed here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::journal::Undo;
use super::{PARTITION, TuningError};
use crate::experiment::{CpuList, Tuning};
use crate::machine::{CPUS, text};

const CGROUPS: &str = "fs/cgroup";
/// Changing any setting of a policy can move the others, so all are saved. They are put back in this order: the
/// preference cannot be set under the governor `performance`.
const OF_A_POLICY: [&str; 5] = [
    "scaling_governor",
    "scaling_max_freq",
    "scaling_min_freq",
    "energy_performance_preference",
    "scaling_setspeed",
];

pub(super) struct Change {
    pub(super) file: PathBuf,
    pub(super) value: String,
    pub(super) check: Check,
}

/// What the file has to say afterwards.
pub(super) enum Check {
    Same,
    /// A driver may round a frequency to one that it has.
    Near,
    Nothing,
}

#[derive(Default)]
pub(super) struct Steps {
    pub(super) changes: Vec<Change>,
    /// In the order to undo.
    pub(super) undo: Vec<Undo>,
}

/// Settings are changed for the `pinned` CPUs alone if there are any, as far as the kernel keeps them apart.
pub(super) fn plan(sysfs: &Path, tuning: &Tuning, pinned: Option<&CpuList>) -> Result<Steps, TuningError> {
    let mut planner = Planner { sysfs, steps: Steps::default() };
    let policies = planner.policies(pinned);
    if tuning.no_turbo || tuning.governor.is_some() || tuning.frequency_khz.is_some() {
        let settings =
            policies.iter().flat_map(|policy| OF_A_POLICY.map(|file| policy.join(file))).collect::<Vec<_>>();
        settings.iter().rev().for_each(|file| planner.save(file));
    }
    if tuning.no_turbo {
        planner.turbo_off(&policies)?;
    }
    if policies.is_empty() && (tuning.governor.is_some() || tuning.frequency_khz.is_some()) {
        return Err(TuningError::lacking("control over its CPUs' frequency"));
    }
    for policy in &policies {
        tuning.governor.iter().try_for_each(|governor| planner.governor(policy, governor))?;
        tuning.frequency_khz.iter().try_for_each(|&khz| planner.frequency(policy, khz))?;
    }
    if let Some(pinned) = pinned {
        tuning.exclusive.then(|| planner.partition(pinned)).transpose()?;
        // Last, since the files of a CPU that is offline cannot be written.
        tuning.siblings_off.then(|| planner.siblings_off(pinned)).transpose()?;
    }
    planner.steps.undo.reverse();
    Ok(planner.steps)
}

struct Planner<'a> {
    sysfs: &'a Path,
    steps: Steps,
}

impl Planner<'_> {
    fn text(&self, file: &Path) -> Option<String> {
        text(&self.sysfs.join(file))
    }

    /// A value in angle brackets says that there is none.
    fn save(&mut self, file: &Path) {
        let value = self.text(file).filter(|value| !value.starts_with('<'));
        self.steps.undo.extend(value.map(|value| Undo::Write { file: file.to_owned(), value }));
    }

    fn change(&mut self, file: PathBuf, value: impl ToString, check: Check) {
        self.steps.changes.push(Change { file, value: value.to_string(), check });
    }

    fn switch(&mut self, file: PathBuf, value: &str) {
        if self.text(&file).as_deref() != Some(value) {
            self.save(&file);
            self.change(file, value, Check::Same);
        }
    }

    /// CPUs may share one. That of CPUs that are offline has no governor to read.
    fn policies(&self, pinned: Option<&CpuList>) -> Vec<PathBuf> {
        let folder = Path::new(CPUS).join("cpufreq");
        let all = self
            .sysfs
            .join(&folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| folder.join(entry.file_name()));
        let is_wanted = |policy: &PathBuf| {
            let cpus = self.text(&policy.join("related_cpus")).unwrap_or_default();
            let mut cpus = cpus.split_whitespace().filter_map(|cpu| cpu.parse().ok());
            self.text(&policy.join("scaling_governor")).is_some()
                && pinned.is_none_or(|pinned| cpus.any(|cpu| pinned.contains(cpu)))
        };
        all.filter(is_wanted).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn turbo_off(&mut self, policies: &[PathBuf]) -> Result<(), TuningError> {
        let ways = [
            (vec![Path::new(CPUS).join("intel_pstate/no_turbo")], "1"),
            (vec![Path::new(CPUS).join("cpufreq/boost")], "0"),
            (policies.iter().map(|policy| policy.join("boost")).collect(), "0"),
        ];
        let way =
            ways.into_iter().find(|(files, _)| files.first().is_some_and(|file| self.text(file).is_some()));
        let (files, off) = way.ok_or_else(|| TuningError::lacking("switch for turbo"))?;
        // The switch is for all CPUs, and moves the limits of those that are not pinned too.
        let others = self.policies(None).into_iter().filter(|policy| !policies.contains(policy));
        others.for_each(|policy| self.save(&policy.join("scaling_max_freq")));
        files.into_iter().for_each(|file| self.switch(file, off));
        Ok(())
    }

    fn governor(&mut self, policy: &Path, governor: &str) -> Result<(), TuningError> {
        let known = self.text(&policy.join("scaling_available_governors")).unwrap_or_default();
        if !known.split_whitespace().any(|it| it == governor) {
            return Err(TuningError::refused(
                format!("there is no governor called `{governor}`"),
                format!("choose one of: {known}"),
            ));
        }
        self.change(policy.join("scaling_governor"), governor, Check::Same);
        Ok(())
    }

    fn frequency(&mut self, policy: &Path, khz: u64) -> Result<(), TuningError> {
        let number = |file: &str| self.text(&policy.join(file)).and_then(|text| text.parse::<u64>().ok());
        if let (Some(least), Some(most)) = (number("cpuinfo_min_freq"), number("cpuinfo_max_freq"))
            && !(least..=most).contains(&khz)
        {
            let help = format!("choose from {} MHz to {} MHz", least / 1000, most / 1000);
            return Err(TuningError::refused(format!("a CPU cannot run at {} MHz", khz / 1000), help));
        }
        // The least may never be above the most.
        let is_rising = number("scaling_max_freq").is_some_and(|most| khz > most);
        let order = if is_rising {
            ["scaling_max_freq", "scaling_min_freq"]
        } else {
            ["scaling_min_freq", "scaling_max_freq"]
        };
        order.iter().for_each(|file| self.change(policy.join(file), khz, Check::Near));
        Ok(())
    }

    fn partition(&mut self, pinned: &CpuList) -> Result<(), TuningError> {
        let has_cpusets = |file: &str| {
            self.text(&Path::new(CGROUPS).join(file))
                .is_some_and(|it| it.split_whitespace().any(|it| it == "cpuset"))
        };
        if !has_cpusets("cgroup.controllers") {
            let help =
                "boot with systemd.unified_cgroup_hierarchy=1, or leave out --exclusive and use isolcpus=";
            return Err(TuningError::refused(
                "an exclusive cpuset needs cgroups of version 2, with their cpuset controller",
                help,
            ));
        }
        if !has_cpusets("cgroup.subtree_control") {
            let file = Path::new(CGROUPS).join("cgroup.subtree_control");
            self.steps.undo.push(Undo::DisableCpusets(file.clone()));
            self.change(file, "+cpuset", Check::Nothing);
        }
        self.steps.undo.push(Undo::RemoveCgroup(PARTITION.into()));
        self.change(Path::new(PARTITION).join("cpuset.cpus"), pinned, Check::Nothing);
        // An isolated partition would not spread a program's threads over its CPUs.
        self.change(Path::new(PARTITION).join("cpuset.cpus.partition"), "root", Check::Same);
        Ok(())
    }

    fn siblings_off(&mut self, pinned: &CpuList) -> Result<(), TuningError> {
        let folder = |cpu: usize| Path::new(CPUS).join(format!("cpu{cpu}"));
        let of = |cpu| self.text(&folder(cpu).join("topology/thread_siblings_list"))?.parse::<CpuList>().ok();
        let cores: Vec<CpuList> = pinned
            .iter()
            .map(of)
            .collect::<Option<_>>()
            .ok_or_else(|| TuningError::lacking("list of its cores' threads"))?;
        for sibling in
            cores.iter().flat_map(CpuList::iter).filter(|&cpu| !pinned.contains(cpu)).collect::<BTreeSet<_>>()
        {
            if self.text(&folder(sibling).join("online")).is_none() {
                return Err(TuningError::refused(
                    format!("CPU {sibling} cannot be taken offline"),
                    "pin the work to another core",
                ));
            }
            self.switch(folder(sibling).join("online"), "0");
        }
        Ok(())
    }
}
