//! Apportioning a whole machine's energy by CPU time.
//!
//! The energy above idle in each stretch goes to the work in the ratio of its CPU time to the whole machine's. That is
//! a model: it takes all CPU time to cost the same.

use crate::store::Series;

/// The machine's CPU time moves in ticks of 10 ms, so a stretch lasts until it has used this much.
const STRETCH_NS: f64 = 5e8;

/// Cumulative microjoules at the times of `own`, the work's CPU nanoseconds. `busy` is the machine's.
pub(super) fn apportion(energy: &Series, idle_w: f64, own: &Series, busy: &Series) -> Series {
    let (mut share, mut total, mut rest) = (Series::from_iter([(0, 0)]), 0.0, own.points());
    while let [first, .., last] = *rest {
        let is_long = |from: i64, to: i64| busy.between(from, to) >= STRETCH_NS;
        let length = rest
            .iter()
            .position(|it| is_long(first.0, it.0) && is_long(it.0, last.0))
            .unwrap_or(rest.len() - 1);
        let end = rest[length];
        let above_idle = energy.between(first.0, end.0) - idle_w * (end.0 - first.0) as f64 / 1e3;
        let for_each_ns = above_idle / busy.between(first.0, end.0).max((end.1 - first.1) as f64).max(1.0);
        rest[1..=length]
            .iter()
            .for_each(|it| share.push(it.0, (total + for_each_ns * (it.1 - first.1) as f64).round() as i64));
        total += for_each_ns * (end.1 - first.1) as f64;
        rest = &rest[length..];
    }
    share
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// From what is added in each second, in millionths.
    fn series(steps: &[i64], scale: i64) -> Series {
        (0..=steps.len())
            .map(|at| (at as i64 * 1_000_000_000, steps[..at].iter().sum::<i64>() * scale))
            .collect()
    }

    #[test]
    fn each_stretch_is_shared_at_its_own_power() {
        let (energy, own, busy) =
            (series(&[50, 110], 1_000_000), series(&[1, 1], 500_000_000), series(&[2, 1], 1_000_000_000));
        assert_eq!(apportion(&energy, 10.0, &own, &busy), series(&[10, 50], 1_000_000));
    }

    proptest! {
        #[test]
        fn two_shares_add_up_to_the_energy_above_idle(steps in prop::collection::vec((10..99i64, 0..9i64, 1..9i64), 1..20)) {
            let of = |part: fn(&(i64, i64, i64)) -> i64, scale| series(&steps.iter().map(part).collect::<Vec<_>>(), scale);
            let (energy, busy) = (of(|it| it.0, 1_000_000), of(|it| it.1 + it.2, 100_000_000));
            let shares = [of(|it| it.1, 100_000_000), of(|it| it.2, 100_000_000)].map(|own| apportion(&energy, 10.0, &own, &busy));
            let sum: f64 = shares.iter().map(|share| share.between(0, i64::MAX)).sum();
            prop_assert!((sum - of(|it| it.0 - 10, 1_000_000).between(0, i64::MAX)).abs() <= 2.0);
        }
    }
}
