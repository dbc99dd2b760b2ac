//! Confidence intervals for a mean whose variance is unknown.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::Summary;

/// A range that holds the true value at some stated confidence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl Interval {
    /// Whether `value` lies within, ends included.
    pub fn contains(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }

    /// Half the distance between the ends.
    pub fn half_width(self) -> f64 {
        (self.high - self.low) / 2.0
    }
}

/// How an interval is built. The choice follows from how the number of values was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Student's t. Valid only if the number of values was fixed before the first was seen.
    Student,
    /// A confidence sequence: valid however often it is looked at, and wherever one stops.
    Sequence,
}

/// The precision c² of the sequence's normal mixture over effect sizes (mean ÷ standard deviation).
/// Any value is valid. This one expects effects of about two standard deviations, which makes the
/// sequence tightest between 4 and 30 rounds, where experiments end.
const MIXTURE_PRECISION: f64 = 0.25;

impl Method {
    /// An interval for the mean of `values` that misses with probability `alpha`, or `None` if so few
    /// values bound nothing.
    ///
    /// ```
    /// use joulediff_stats::Method;
    ///
    /// let values = [1.1, 0.9, 1.0, 1.2, 0.8];
    /// assert!(Method::Sequence.interval(&values, 0.05).unwrap().contains(1.0));
    /// assert_eq!(Method::Sequence.interval(&values[..2], 0.05), None);
    /// ```
    pub fn interval(self, values: &[f64], alpha: f64) -> Option<Interval> {
        let summary = Summary::of(values)?;
        self.around(summary.mean, summary.sd?, summary.count, alpha)
    }

    pub(crate) fn around(self, mean: f64, sd: f64, count: usize, alpha: f64) -> Option<Interval> {
        let radius = self.critical_value(count, alpha)? * sd / (count as f64).sqrt();
        Some(Interval { low: mean - radius, high: mean + radius })
    }

    /// How many standard errors the interval reaches to each side.
    pub(crate) fn critical_value(self, count: usize, alpha: f64) -> Option<f64> {
        if count < 2 || !(alpha > 0.0 && alpha < 1.0) {
            return None;
        }
        let n = count as f64;
        match self {
            Self::Student => Some(StudentsT::new(0.0, 1.0, n - 1.0).ok()?.inverse_cdf(1.0 - alpha / 2.0)),
            // Wang and Ramdas, "Anytime-valid t-tests and confidence sequences for Gaussian means with
            // unknown variance" (arXiv 2310.03722). With S and V the sum and the sum of squares of the
            // values less a candidate mean, and r = c² / (n + c²),
            //     √r · (V / (V − S² / (n + c²)))^(n/2)
            // is a martingale if the candidate is right, so by Ville's inequality it ever reaches 1/α with
            // probability at most α. This is that bound solved for the t statistic.
            Self::Sequence => {
                let r = MIXTURE_PRECISION / (n + MIXTURE_PRECISION);
                let q = (alpha * alpha * r).powf(1.0 / n);
                (q > r).then(|| ((n - 1.0) * (1.0 - q) / (q - r)).sqrt())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn student_matches_scipy() {
        // scipy.stats.t.interval(0.95, 4, numpy.mean(a), scipy.stats.sem(a))
        let got = Method::Student.interval(&[1.1, 2.3, 2.9, 4.2, 5.0], 0.05).unwrap();
        assert!((got.low - 1.1864672656225677).abs() < 1e-7, "{got:?}");
        assert!((got.high - 5.013532734377432).abs() < 1e-7, "{got:?}");
    }

    #[test]
    fn an_impossible_error_rate_gives_no_interval() {
        for alpha in [0.0, 1.0, -1.0, f64::NAN] {
            assert_eq!(Method::Student.interval(&[1.0, 2.0, 3.0], alpha), None, "{alpha}");
        }
    }

    proptest! {
        #[test]
        fn the_sequence_ends_where_its_martingale_reaches_the_bound(
            values in prop::collection::vec(-10.0..10.0f64, 6..60),
            alpha in 0.005..0.2f64,
        ) {
            let end = Method::Sequence.interval(&values, alpha).unwrap().high;
            let n = values.len() as f64;
            let sum: f64 = values.iter().map(|value| value - end).sum();
            let squares: f64 = values.iter().map(|value| (value - end).powi(2)).sum();
            let martingale = (MIXTURE_PRECISION / (n + MIXTURE_PRECISION)).sqrt()
                * (squares / (squares - sum * sum / (n + MIXTURE_PRECISION))).powf(n / 2.0);
            prop_assert!((martingale * alpha - 1.0).abs() < 1e-6);
        }

        #[test]
        fn looking_often_costs_width(count in 4..500usize) {
            let width = |method: Method| method.critical_value(count, 0.05).unwrap();
            prop_assert!(width(Method::Sequence) > width(Method::Student));
        }
    }
}
