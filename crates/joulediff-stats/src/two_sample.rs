//! Classical tests and effect sizes for two independent samples. All p-values are two-sided, and all
//! effect sizes are positive when the second sample is the larger.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::ranks::Ranks;
use crate::test::two_sided_t;
use crate::{Interval, Summary};

/// Welch's t-test. `None` if a sample has under two values, or neither varies.
///
/// ```
/// assert!(joulediff_stats::welch_p(&[1.0, 1.1, 0.9], &[2.0, 2.1, 1.9]).unwrap() < 0.001);
/// ```
pub fn welch_p(first: &[f64], second: &[f64]) -> Option<f64> {
    let (a, b) = (Summary::of(first)?, Summary::of(second)?);
    let welch = Welch::of(a, b)?;
    two_sided_t((b.mean - a.mean) / welch.error, welch.freedom)
}

/// Welch's interval for the second mean less the first, which misses with probability `alpha`. `None` if a sample
/// has under two values.
pub fn welch_interval(first: &[f64], second: &[f64], alpha: f64) -> Option<Interval> {
    let (a, b) = (Summary::of(first)?, Summary::of(second)?);
    let radius = Welch::of(a, b)?.radius(alpha)?;
    Some(Interval { low: b.mean - a.mean - radius, high: b.mean - a.mean + radius })
}

/// The standard error of a difference of means, and its degrees of freedom, which are NaN if the error is zero.
pub(crate) struct Welch {
    error: f64,
    freedom: f64,
}

impl Welch {
    pub(crate) fn of(a: Summary, b: Summary) -> Option<Self> {
        let (of_a, of_b) = (a.sd?.powi(2) / a.count as f64, b.sd?.powi(2) / b.count as f64);
        let share = of_a / (of_a + of_b);
        let freedom =
            1.0 / (share.powi(2) / (a.count - 1) as f64 + (1.0 - share).powi(2) / (b.count - 1) as f64);
        Some(Self { error: (of_a + of_b).sqrt(), freedom })
    }

    pub(crate) fn radius(&self, alpha: f64) -> Option<f64> {
        if !(alpha > 0.0 && alpha < 1.0) {
            return None;
        }
        if self.error == 0.0 {
            return Some(0.0);
        }
        Some(StudentsT::new(0.0, 1.0, self.freedom).ok()?.inverse_cdf(1.0 - alpha / 2.0) * self.error)
    }
}

/// The difference of means in pooled standard deviations. `None` if neither sample varies.
pub fn cohens_d(first: &[f64], second: &[f64]) -> Option<f64> {
    let (a, b) = (Summary::of(first)?, Summary::of(second)?);
    let squares = (a.count - 1) as f64 * a.sd?.powi(2) + (b.count - 1) as f64 * b.sd?.powi(2);
    (squares > 0.0).then(|| (b.mean - a.mean) / (squares / (a.count + b.count - 2) as f64).sqrt())
}

/// The share of pairs in which the second sample's value is larger, less the share in which it is smaller.
pub fn cliffs_delta(first: &[f64], second: &[f64]) -> Option<f64> {
    Some(2.0 * vargha_delaney_a12(first, second)? - 1.0)
}

/// The chance that a value of the second sample is larger than one of the first, with a tie as half.
pub fn vargha_delaney_a12(first: &[f64], second: &[f64]) -> Option<f64> {
    Some(u_and_ties(first, second)?.0 / (first.len() * second.len()) as f64)
}

/// The Mann-Whitney U test. As in SciPy, it is exact if there are no ties and a sample has at most eight
/// values; otherwise it is the normal approximation, corrected for ties and continuity.
pub fn mann_whitney_p(first: &[f64], second: &[f64]) -> Option<f64> {
    let (u, ties) = u_and_ties(first, second)?;
    let (small, large) = (first.len().min(second.len()), first.len().max(second.len()));
    let pairs = (small * large) as f64;
    let u = u.min(pairs - u);
    let tail = if small <= 8 && ties == 0.0 {
        exact_lower_tail(small, large, u as usize)
    } else {
        let n = (small + large) as f64;
        let variance = pairs / 12.0 * (n + 1.0 - ties / (n * (n - 1.0)));
        if variance <= 0.0 {
            return Some(1.0);
        }
        Normal::standard().cdf((u - pairs / 2.0 + 0.5) / variance.sqrt())
    };
    Some((2.0 * tail).min(1.0))
}

/// P(U ≤ u). The counts of each U are the coefficients of the Gaussian binomial
/// ∏ (1 − x^(large+i)) / (1 − x^i) for i in 1..=small.
fn exact_lower_tail(small: usize, large: usize, u: usize) -> f64 {
    let mut counts = vec![0.0; u + 1];
    counts[0] = 1.0;
    let mut arrangements = 1.0;
    for i in 1..=small {
        for k in (large + i..=u).rev() {
            counts[k] -= counts[k - large - i];
        }
        for k in i..=u {
            counts[k] += counts[k - i];
        }
        arrangements *= (large + i) as f64 / i as f64;
    }
    counts.iter().sum::<f64>() / arrangements
}

/// U, the pairs in which the second sample's value is larger, with a tie as half; and [`Ranks::ties`].
fn u_and_ties(first: &[f64], second: &[f64]) -> Option<(f64, f64)> {
    let ranks = Ranks::of(&[second, first].concat()).filter(|_| !first.is_empty() && !second.is_empty())?;
    let count = second.len() as f64;
    Some((ranks.each[..second.len()].iter().sum::<f64>() - count * (count + 1.0) / 2.0, ranks.ties))
}
