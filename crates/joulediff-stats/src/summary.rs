//! The centre and spread of one sample.

/// The centre and spread of one sample.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// How many values there are; at least one.
    pub count: usize,
    /// The arithmetic mean.
    pub mean: f64,
    /// The middle value, or the mean of the middle two.
    pub median: f64,
    /// The sample standard deviation (divisor n − 1), which one value does not have.
    pub sd: Option<f64>,
}

impl Summary {
    /// Summarises `values`, or gives `None` if there are none or one is not finite.
    ///
    /// ```
    /// let summary = joulediff_stats::Summary::of(&[1.0, 2.0, 6.0]).unwrap();
    /// assert_eq!((summary.mean, summary.median), (3.0, 2.0));
    /// ```
    pub fn of(values: &[f64]) -> Option<Self> {
        if values.is_empty() || !values.iter().all(|value| value.is_finite()) {
            return None;
        }
        let count = values.len();
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let median = sorted[(count - 1) / 2].midpoint(sorted[count / 2]);
        // Summing around the median keeps constant data exactly constant.
        let mean = median + values.iter().map(|value| value - median).sum::<f64>() / count as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let sd = (count > 1).then(|| (squares / (count - 1) as f64).sqrt());
        Some(Self { count, mean, median, sd })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn missing_figures_are_none() {
        assert_eq!(Summary::of(&[]), None);
        assert_eq!(Summary::of(&[1.0, f64::NAN]), None);
        assert_eq!(Summary::of(&[4.0]).unwrap().sd, None);
    }

    #[test]
    fn an_even_sample_has_its_median_between_the_middle_two() {
        let summary = Summary::of(&[9.0, 1.0, 4.0, 2.0]).unwrap();
        assert_eq!((summary.mean, summary.median), (4.0, 3.0));
        assert!((summary.sd.unwrap() - (38.0f64 / 3.0).sqrt()).abs() < 1e-12);
    }

    proptest! {
        #[test]
        fn constant_data_has_no_spread(value in -1e9..1e9f64, count in 2..50usize) {
            let summary = Summary::of(&vec![value; count]).unwrap();
            prop_assert_eq!((summary.mean, summary.sd), (value, Some(0.0)));
        }
    }
}
