//! A server's own power reading, by `ipmitool dcmi power reading`.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::child::Running;
use crate::gauge::{Assembly, Builder, Pace, Pulse};
use crate::{Fault, MeterError, SensorRequest, beside_sysfs};

const REFRESH: Duration = Duration::from_secs(1);

/// The target is `HOST` or `HOST:PORT`. Without one, it is this machine's own controller.
pub(super) fn open(request: &SensorRequest, sysfs: &Path) -> Result<Assembly, MeterError> {
    let mut command = Command::new("ipmitool");
    command.env("LC_ALL", "C");
    let help = match &request.target {
        None if ["dev/ipmi0", "dev/ipmi/0", "dev/ipmidev/0"].iter().all(|device| !beside_sysfs(sysfs, device).exists()) => {
            return Err(MeterError::missing("there is no /dev/ipmi0", "on a server, try `sudo modprobe ipmi_devintf`; or write ipmi:HOST"));
        }
        None => "its device gives control of the machine, so run joulediff with sudo, which leaves the workload to you".to_owned(),
        Some(target) => {
            let with_port = target.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
            let (host, port) = with_port.unwrap_or((target, "623"));
            let credentials = request.credentials()?.filter(|_| !target.contains('@'));
            let credentials = credentials.ok_or_else(|| MeterError::failed("IPMI over the network needs credentials", request.credentials_help()))?;
            command.args(["-I", "lanplus", "-H", host.trim_matches(['[', ']']), "-p", port, "-E"]);
            command.args(credentials.user.iter().flat_map(|user| ["-U", user]));
            command.env("IPMI_PASSWORD", credentials.password).env_remove("IPMITOOL_PASSWORD");
            format!("check the address, and {}", request.credentials_help())
        }
    };
    command.args(["dcmi", "power", "reading"]);
    let pace = Pace::of(request, REFRESH);
    let mut pulse = Pulse::new(request.stale.unwrap_or(pace.stale * 4));
    let mut watts = move || {
        let mut running = Running::start(&mut command).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Fault::Unreadable("ipmitool is not installed".to_owned()),
            _ => Fault::Unreadable(cause.to_string()),
        })?;
        let text = running.finish(pace.timeout)?;
        pulse.check(field(&text, "IPMI timestamp")).and_then(|()| power(&text))
    };
    watts().map_err(|fault| MeterError::failed(format!("IPMI: {fault}"), help))?;
    Ok(Builder::new(request.kind, pace)
        .whole_machine("the whole server, as its controller reports it", move || vec![watts()]))
}

/// The rest of its line. Some versions put two on one.
fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.split_once(label)?.1.strip_prefix(':')?.lines().next().map(str::trim)
}

fn power(text: &str) -> Result<f64, Fault> {
    let watts = field(text, "Instantaneous power reading")
        .and_then(|it| it.strip_suffix("Watts")?.trim().parse::<u16>().ok());
    let why = match (watts, field(text, "Power reading state is")) {
        (Some(watts @ 1..), Some("activated")) => return Ok(watts.into()),
        (Some(_), Some("deactivated" | "activated")) => "the controller does not measure power",
        _ => "ipmitool printed no reading",
    };
    Err(Fault::Unreadable(why.to_owned()))
}
