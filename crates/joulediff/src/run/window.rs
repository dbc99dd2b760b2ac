//! The measured window. Whatever we do in it lands on the user's bill, so we only wait and read.

use std::time::Duration;

use joulediff_meter::{Timestamp, time_suspended};

use super::lane::Lane;
use super::{Metering, RunError};
use crate::interrupt::Interrupt;

/// Less than this between the two clocks is only the time that it takes to read them.
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);

/// Starts the lanes and follows them to their ends. Says whether the machine or we were suspended meanwhile.
pub(super) fn observe(
    lanes: &mut [Lane],
    metering: &mut Metering,
    interval: Duration,
    interrupt: &Interrupt,
) -> Result<bool, RunError> {
    let slept_before = time_suspended();
    interrupt.was_stopped();
    metering.open_window();
    lanes.iter_mut().for_each(Lane::start);

    let mut next_reading = Timestamp::now().plus(interval);
    loop {
        let mut active: Vec<&mut Lane> = lanes.iter_mut().filter(|lane| !lane.is_done()).collect();
        if active.is_empty() {
            break;
        }
        let wake_at = active.iter().filter_map(|lane| lane.deadline()).fold(next_reading, Timestamp::min);
        let lines = active
            .iter()
            .enumerate()
            .flat_map(|(index, lane)| lane.lines().map(move |(who, fd)| ((index, who), fd)));
        let (speakers, fds): (Vec<_>, Vec<_>) = lines.unzip();
        let ready: Vec<_> = interrupt.wait(&fds, Some(wake_at))?.into_iter().map(|at| speakers[at]).collect();
        let now = Timestamp::now();
        let reading_is_due = now >= next_reading;
        if reading_is_due {
            metering.tick();
            next_reading = now.plus(interval);
        }
        for (index, lane) in active.iter_mut().enumerate() {
            if let Some(&(_, who)) = ready.iter().find(|(speaker, _)| *speaker == index) {
                lane.advance(who);
            } else if lane.deadline().is_some_and(|deadline| deadline <= now) {
                lane.expire();
            }
            if reading_is_due && !lane.is_done() {
                lane.read_cpu(Timestamp::now(), Duration::ZERO);
            }
        }
    }
    metering.close_window();
    Ok(interrupt.was_stopped() || time_suspended() > slept_before + SHORTEST_SLEEP)
}
