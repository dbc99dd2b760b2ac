//! The one run of `measure` over time, as a table that `import` reads.

use std::io::Write;

use super::guarded;
use crate::run::Single;
use crate::store::{CELSIUS, MEGAHERTZ};

/// `power_w` is the mean since the channel's row before, and a condition is its latest value.
pub(crate) fn write_single(single: &Single, name: &str, out: &mut dyn Write) -> std::io::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    table.write_record([
        "variant", "run", "channel", "meter", "kind", "time_s", "energy_j", "power_w", CELSIUS, MEGAHERTZ,
    ])?;
    let condition = |name: &str, time: i64| {
        let points = single.conditions.iter().find(|it| it.name == name)?.series.points();
        Some(points.get(points.partition_point(|it| it.0 <= time).saturating_sub(1))?.1 as f64 / 1e3)
    };
    for channel in single.channels.iter().filter(|channel| channel.fault.is_none()) {
        let mut before = None;
        for time in super::times_within(&channel.series, single.window_ns) {
            let power = before
                .replace(time)
                .map(|before| channel.series.between(before, time) * 1e3 / (time - before).max(1) as f64);
            let figures = [
                Some(time as f64 / 1e9),
                Some(channel.series.between(0, time) / 1e6),
                power,
                condition(CELSIUS, time),
                condition(MEGAHERTZ, time),
            ];
            let texts = [name, "1", &channel.name, &channel.meter, channel.kind.word()].map(guarded);
            table.write_record(texts.into_iter().chain(figures.map(super::tables::number)))?;
        }
    }
    table.flush()
}
