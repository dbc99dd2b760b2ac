//! A server's management controller, by Redfish (DMTF DSP2046). Its power is integrated, since few have a counter.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::{Client, Scheme, watts};
use crate::gauge::{Assembly, Builder, Pace, Pulse};
use crate::{ChannelSpec, Extent, Fault, MeterError, SensorRequest};

const REFRESH: Duration = Duration::from_secs(1);
const CHASSIS: &str = "/redfish/v1/Chassis";
const MOST_CHASSIS: usize = 32;
/// Where a chassis may have its power, the newer first.
const RESOURCES: [(&str, &str); 2] =
    [("EnvironmentMetrics", "/PowerWatts/Reading"), ("Power", "/PowerControl/0/PowerConsumedWatts")];

struct Source {
    name: String,
    path: String,
    pointer: &'static str,
    /// Whether it holds a computer, and is not a backplane or the like.
    is_system: bool,
    pulse: Pulse,
}

/// Each chassis with a reading is a channel. They may lie within each other, so they are never added. A target with
/// the path of one chassis keeps to that.
pub(in crate::sensors) fn open(request: &SensorRequest, _: &Path) -> Result<Assembly, MeterError> {
    let pace = Pace::of(request, REFRESH);
    let mut client = Client::new(request, "https", pace.timeout)?;
    // Some controllers refuse without saying how to authenticate.
    client.scheme = Scheme::Basic;
    let named = request
        .target
        .as_deref()
        .and_then(|target| target.find(&format!("{CHASSIS}/")).map(|at| &target[at..]));
    let mut sources = find(&mut client, named, request.stale.unwrap_or(pace.stale * 4))
        .map_err(|fault| client.unusable(&fault))?;
    if sources.is_empty() {
        return Err(MeterError::failed(
            format!("{}: no chassis reports its power", client.origin),
            "it may need a licence; or try the meter ipmi",
        ));
    }
    sources.sort_by_key(|source| !source.is_system);
    let mut meter = Builder::new(request.kind, pace);
    for (index, source) in sources.iter().enumerate() {
        let covers = format!("the chassis {}, as its controller reports it", source.name);
        let input = meter.power(index == 0);
        meter.channel(
            ChannelSpec::new(&source.name, covers).of(if index == 0 {
                Extent::Machine
            } else {
                Extent::Part
            }),
            [input],
        );
    }
    meter.spec.patience = meter.spec.patience.max(pace.timeout * sources.len().min(4) as u32);
    Ok(meter.finish(move || {
        let read = |source: &mut Source| {
            let answer = client.get(&source.path)?;
            source.pulse.check(answer["ReadingTime"].as_str())?;
            watts(answer.pointer(source.pointer))
        };
        sources.iter_mut().map(read).collect()
    }))
}

fn link(value: &Value) -> Option<&str> {
    value["@odata.id"].as_str()
}

fn find(client: &mut Client, named: Option<&str>, stale: Duration) -> Result<Vec<Source>, Fault> {
    let all = if named.is_some() { Value::Null } else { client.get(CHASSIS)? };
    let mut sources = Vec::new();
    for path in
        all["Members"].as_array().into_iter().flatten().filter_map(link).chain(named).take(MOST_CHASSIS)
    {
        let (chassis, path) = (client.get(path)?, path.trim_end_matches('/'));
        for (resource, pointer) in RESOURCES {
            let own = link(&chassis[resource]).map_or(format!("{path}/{resource}"), str::to_owned);
            let answer = client.get(&own)?;
            if !watts(answer.pointer(pointer)).is_ok_and(|watts| watts > 0.0) {
                continue;
            }
            // The sensor behind it may say when it was read, which tells a frozen value from a steady one.
            let sensor = answer.pointer("/PowerWatts/DataSourceUri").and_then(Value::as_str);
            let sensor = sensor.filter(|sensor| {
                client.get(sensor).is_ok_and(|it| it["Reading"].is_number() && it["ReadingTime"].is_string())
            });
            let (own, pointer) = sensor.map_or((own, pointer), |sensor| (sensor.to_owned(), "/Reading"));
            let (name, is_system) = (
                path.rsplit('/').next().unwrap_or_default().to_owned(),
                chassis.pointer("/Links/ComputerSystems/0").is_some(),
            );
            sources.push(Source { name, path: own, pointer, is_system, pulse: Pulse::new(stale) });
            break;
        }
    }
    Ok(sources)
}
