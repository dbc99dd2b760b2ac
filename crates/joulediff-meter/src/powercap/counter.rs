//! Turning the raw values of a counter that wraps into a total that does not.

use std::time::Duration;

use crate::{Fault, Microjoules, Timestamp, Watts};

/// No single zone draws this much; a larger step is a reset or a fault.
const IMPLAUSIBLE: Watts = Watts(5_000.0);
/// Allows for a counter that updates in bursts, so that one step may hold more than its gap's energy.
const UPDATE_SLACK: Duration = Duration::from_millis(100);
/// A live package counter moves every millisecond.
const LONGEST_STANDSTILL: Duration = Duration::from_millis(750);

/// The step from `before` to `after` on a counter that wraps at `range`.
pub(super) fn step(before: u64, after: u64, range: u64) -> u64 {
    if after >= before { after - before } else { range.saturating_sub(before).saturating_add(after) }
}

/// One window's total on one counter.
pub(super) struct Counter {
    range: u64,
    /// Whether standing still is a fault. An idle graphics unit may truly draw nothing.
    always_draws: bool,
    window: Option<Window>,
}

struct Window {
    opened: Timestamp,
    last_read: Timestamp,
    last_moved: Timestamp,
    raw: u64,
    total: Result<Microjoules, Fault>,
}

impl Counter {
    pub(super) fn new(range: u64, always_draws: bool) -> Self {
        Self { range, always_draws, window: None }
    }

    pub(super) fn restart(&mut self) {
        self.window = None;
    }

    /// Takes the outcome of a read at `now` and gives the window's total.
    pub(super) fn advance(&mut self, raw: Result<u64, Fault>, now: Timestamp) -> Result<Microjoules, Fault> {
        let window = self.window.get_or_insert_with(|| Window {
            opened: now,
            last_read: now,
            last_moved: now,
            raw: raw.clone().unwrap_or_default(),
            total: Ok(Microjoules(0)),
        });
        let total = window.total.clone()?;
        window.total = raw.and_then(|raw| window.add(total, raw, now, self.range, self.always_draws));
        window.total.clone()
    }
}

impl Window {
    fn add(
        &mut self,
        total: Microjoules,
        raw: u64,
        now: Timestamp,
        range: u64,
        always_draws: bool,
    ) -> Result<Microjoules, Fault> {
        let gap = now.since(self.last_read);
        let step = Microjoules(step(self.raw, raw, range));
        if let Some(power) = step.mean_power(gap + UPDATE_SLACK).filter(|&power| power > IMPLAUSIBLE) {
            return Err(Fault::Implausible(power));
        }
        let so_far = self.last_read.since(self.opened);
        let usual = total.mean_power(so_far).filter(|_| so_far >= UPDATE_SLACK);
        if usual.is_some_and(|power| power.over(gap) >= Microjoules(range).joules()) {
            return Err(Fault::Gap(gap));
        }
        if step.0 > 0 {
            self.last_moved = now;
        } else if always_draws && now.since(self.last_moved) > LONGEST_STANDSTILL {
            return Err(Fault::Frozen(now.since(self.last_moved)));
        }
        (self.raw, self.last_read) = (raw, now);
        Ok(Microjoules(total.0 + step.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// The total after reading each `(milliseconds, raw)`.
    fn total(range: u64, always_draws: bool, reads: &[(u64, u64)]) -> Result<Microjoules, Fault> {
        let mut counter = Counter::new(range, always_draws);
        let totals: Vec<_> =
            reads.iter().map(|&(ms, raw)| counter.advance(Ok(raw), Timestamp(ms * 1_000_000))).collect();
        totals.last().unwrap().clone()
    }

    #[test]
    fn a_reset_is_not_taken_for_a_wrap() {
        let reads = [(0, 9_000_000_000), (100, 9_005_000_000), (200, 1_000), (300, 5_001_000)];
        assert!(matches!(total(262_143_328_850, true, &reads), Err(Fault::Implausible(_))));
    }

    #[test]
    fn standing_still_is_a_fault_only_where_power_is_always_drawn() {
        let reads = [(0, 5), (500, 5), (1000, 5)];
        assert!(matches!(total(1_000, true, &reads), Err(Fault::Frozen(_))));
        assert_eq!(total(1_000, false, &reads), Ok(Microjoules(0)));
    }

    #[test]
    fn a_gap_long_enough_to_hide_a_wrap_is_a_fault() {
        assert!(matches!(total(1_000, true, &[(0, 0), (100, 400), (400, 600)]), Err(Fault::Gap(_))));
    }

    #[test]
    fn a_fault_lasts_until_the_next_window() {
        let mut counter = Counter::new(1_000, true);
        assert!(counter.advance(Err(Fault::Unreadable("EINVAL".into())), Timestamp(0)).is_err());
        assert!(counter.advance(Ok(7), Timestamp(1)).is_err());
        counter.restart();
        assert_eq!(counter.advance(Ok(7), Timestamp(2)), Ok(Microjoules(0)));
    }

    proptest! {
        #[test]
        fn any_number_of_wraps_is_undone(
            start in 0..1_000_000u64,
            steps in prop::collection::vec(1..1_000_000u64, 1..100),
        ) {
            let mut sum = 0;
            let mut reads = vec![(0, start)];
            for (index, step) in steps.iter().enumerate() {
                sum += step;
                reads.push((index as u64 * 10 + 10, (start + sum) % 1_000_000));
            }
            prop_assert_eq!(total(1_000_000, true, &reads), Ok(Microjoules(sum)));
        }
    }
}
