//! The ratio of two means whose values come in pairs.

use crate::{Interval, Method, Summary};

/// The mean of some numerators over the mean of their denominators.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ratio {
    /// The ratio itself.
    pub estimate: f64,
    /// `None` if the denominator cannot be told from zero, which leaves the ratio unbounded.
    pub interval: Option<Interval>,
}

impl Ratio {
    /// From a number of `(numerator, denominator)` pairs that was fixed in advance, with Fieller's interval: all
    /// the ratios r for which a t-test finds the mean of numerator − r × denominator to be zero.
    ///
    /// ```
    /// let pairs = [(9.0, 10.1), (9.3, 10.2), (8.8, 9.9), (9.1, 10.0)];
    /// assert!(joulediff_stats::Ratio::of_pairs(&pairs, 0.05).unwrap().interval.unwrap().contains(0.9));
    /// ```
    pub fn of_pairs(pairs: &[(f64, f64)], alpha: f64) -> Option<Self> {
        let (tops, bottoms): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
        let (top, bottom) = (Summary::of(&tops)?, Summary::of(&bottoms)?);
        let estimate = Some(top.mean / bottom.mean).filter(|ratio| ratio.is_finite())?;
        let interval = || {
            let n = pairs.len() as f64;
            let reach = Method::Student.critical_value(pairs.len(), alpha)?.powi(2) / n;
            let covariance =
                pairs.iter().map(|(x, y)| (x - top.mean) * (y - bottom.mean)).sum::<f64>() / (n - 1.0);
            // The ends are the roots of a·r² − 2b·r + c.
            let a = bottom.mean.powi(2) - reach * bottom.sd?.powi(2);
            let b = top.mean * bottom.mean - reach * covariance;
            let c = top.mean.powi(2) - reach * top.sd?.powi(2);
            let root = (b * b - a * c).max(0.0).sqrt();
            (a > 0.0).then(|| Interval { low: (b - root) / a, high: (b + root) / a })
        };
        Some(Self { estimate, interval: interval() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_denominator_that_could_be_zero_bounds_nothing() {
        assert_eq!(Ratio::of_pairs(&[(1.0, 2.0), (1.1, -1.0), (0.9, 0.5)], 0.05).unwrap().interval, None);
        assert_eq!(Ratio::of_pairs(&[(1.0, 0.0)], 0.05), None);
    }

    proptest! {
        #[test]
        fn each_end_is_where_the_t_test_turns(pairs in prop::collection::vec((-5.0..5.0f64, 9.0..11.0f64), 4..20)) {
            let Interval { low, high } = Ratio::of_pairs(&pairs, 0.05).unwrap().interval.unwrap();
            let residual = |ratio: f64| {
                Method::Student.interval(&pairs.iter().map(|(x, y)| x - ratio * y).collect::<Vec<_>>(), 0.05).unwrap()
            };
            prop_assert!(residual(low).low.abs() < 1e-6 && residual(high).high.abs() < 1e-6);
        }
    }
}
