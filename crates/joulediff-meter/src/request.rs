//! Asking for a sensor in words: `NAME[,OPTION...][:TARGET]`.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::sensors::{self, Kind};
use crate::{Meter, MeterError, sysfs};

const OPTIONS: &str = "name=TEXT, covers=TEXT, every=TIME, timeout=TIME, stale=TIME, lag=TIME, cores=LIST, outlet=N, \
                       credentials=FILE, ca=FILE, insecure";
const TIMES: std::ops::RangeInclusive<Duration> = Duration::from_millis(5)..=Duration::from_secs(3_600);

/// One sensor, with where it is and how to read it. The target comes last, so it may hold any character.
///
/// ```
/// let request: joulediff_meter::SensorRequest = "watts,name=bench,every=50ms:echo 12.5".parse()?;
/// let meter = request.open("/sys".as_ref())?;
/// assert_eq!(meter.spec().name, "bench");
/// # Ok::<(), joulediff_meter::MeterError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SensorRequest {
    pub(crate) kind: &'static str,
    pub(crate) target: Option<String>,
    name: Option<String>,
    covers: Option<String>,
    pub(crate) every: Option<Duration>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) stale: Option<Duration>,
    pub(crate) lag: Option<Duration>,
    /// The CPUs whose cores get channels of their own; empty for all.
    cores: Option<Vec<usize>>,
    pub(crate) outlet: Option<usize>,
    credentials: Option<PathBuf>,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) insecure: bool,
}

/// Not `Debug`, so that it cannot be logged by accident.
pub(crate) struct Credentials {
    pub(crate) user: Option<String>,
    pub(crate) password: String,
}

impl FromStr for SensorRequest {
    type Err = MeterError;

    fn from_str(text: &str) -> Result<Self, MeterError> {
        let (head, target) =
            text.split_once(':').map_or((text, None), |(head, target)| (head, Some(target.trim())));
        let mut words = head.split(',').map(str::trim);
        let Kind { name, target: needs, .. } = sensors::kind(words.next().unwrap_or_default())?;
        let target = target.filter(|it| !it.is_empty()).map(str::to_owned);
        if let (None, Some(needs)) = (&target, needs) {
            return Err(MeterError::failed(
                format!("the meter {name} has to be told where to read"),
                format!("write {name}:{needs}"),
            ));
        }
        let mut request = Self { kind: name, target, ..Self::default() };
        for option in words {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            // The value is not repeated, since it may be a password.
            let help = format!("the options are {OPTIONS}; a time is from 5ms to 1h");
            request.set(key, value).ok_or_else(|| {
                MeterError::failed(
                    format!("the meter's option `{key}` is unknown, or its value is wrong"),
                    help,
                )
            })?;
        }
        Ok(request)
    }
}

impl SensorRequest {
    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        let time = || humantime::parse_duration(value).ok().filter(|time| TIMES.contains(time));
        let text = || Some(value).filter(|value| !value.is_empty());
        match key {
            "name" => self.name = Some(text()?.to_owned()),
            "covers" => self.covers = Some(text()?.to_owned()),
            "every" => self.every = Some(time()?),
            "timeout" => self.timeout = Some(time()?),
            "stale" => self.stale = Some(time()?),
            "lag" => self.lag = Some(time()?),
            "cores" => self.cores = Some(if value == "all" { Vec::new() } else { sysfs::cpu_list(value)? }),
            "outlet" => self.outlet = Some(value.parse().ok()?),
            "credentials" => self.credentials = Some(text()?.into()),
            "ca" => self.ca = Some(text()?.into()),
            "insecure" if value.is_empty() => self.insecure = true,
            _ => return None,
        }
        Some(())
    }

    /// What the meter will be called: its option `name`, or else its kind.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.kind)
    }

    /// Asks for a channel for each core of these logical CPUs, or of all if there are none, where the sensor has them.
    /// Each read of a core wakes it, so by default there are none.
    pub fn with_cores(self, cpus: &[usize]) -> Self {
        let all = |own: Vec<usize>| {
            if own.is_empty() || cpus.is_empty() { Vec::new() } else { [&own, cpus].concat() }
        };
        Self { cores: Some(self.cores.map_or(cpus.to_vec(), all)), ..self }
    }

    /// Opens and tries the sensor. `sysfs` is where the host's `/sys` is mounted.
    pub fn open(&self, sysfs: &Path) -> Result<Box<dyn Meter>, MeterError> {
        let mut meter = (sensors::kind(self.kind)?.open)(self, sysfs)?;
        let spec = &mut meter.parts.spec;
        self.name().clone_into(&mut spec.name);
        self.covers.iter().for_each(|covers| spec.channels[0].covers.clone_from(covers));
        Ok(Box::new(meter))
    }

    pub(crate) fn wants_core(&self, siblings: &[usize]) -> bool {
        self.cores
            .as_ref()
            .is_some_and(|cpus| cpus.is_empty() || cpus.iter().any(|cpu| siblings.contains(cpu)))
    }

    /// How the variables for its credentials start.
    pub(crate) fn variables(&self) -> String {
        format!(
            "JOULEDIFF_{}",
            self.name().to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_")
        )
    }

    pub(crate) fn credentials_help(&self) -> String {
        format!(
            "set {0}_USER and {0}_PASSWORD, or give the option credentials=FILE with USER:PASSWORD in it",
            self.variables()
        )
    }

    pub(crate) fn credentials(&self) -> Result<Option<Credentials>, MeterError> {
        let Some(path) = &self.credentials else {
            let variable = |ending| std::env::var(format!("{}_{ending}", self.variables())).ok();
            return Ok(variable("PASSWORD").map(|password| Credentials { user: variable("USER"), password }));
        };
        let unusable = |why: String| {
            MeterError::failed(
                format!("cannot use the credentials in {}: {why}", path.display()),
                self.credentials_help(),
            )
        };
        let text = std::fs::read_to_string(path).map_err(|cause| unusable(cause.to_string()))?;
        let line = text.trim_start_matches('\u{feff}').lines().find(|line| !line.trim().is_empty());
        let (user, password) = line
            .and_then(|line| line.split_once(':'))
            .ok_or_else(|| unusable("there is no colon".to_owned()))?;
        Ok(Some(Credentials {
            user: Some(user.trim().to_owned()).filter(|it| !it.is_empty()),
            password: password.to_owned(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_mistake_is_named_and_a_password_is_not_repeated() {
        for (text, want) in [
            ("wattsup", "where to read"),
            ("ipmi,password=hunter2", "option `password`"),
            ("ipmi,every=0s", "option `every`"),
            ("sundial", "no meter called `sundial`"),
        ] {
            let error = text.parse::<SensorRequest>().unwrap_err().to_string();
            assert!(error.contains(want) && !error.contains("hunter2"), "{error}");
        }
    }

    proptest! {
        #[test]
        fn a_target_may_hold_anything(target in "[!-~][ -~]{0,20}[!-~]") {
            prop_assert_eq!(format!("watts,every=1s:{target}").parse::<SensorRequest>().unwrap().target, Some(target));
        }
    }
}
