//! Classical tests and effect sizes for two independent samples. All p-values are two-sided, and all
//! effect sizes are positive when the second sample is the larger.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::Summary;

/// Welch's t-test. `None` if a sample has under two values, or neither varies.
///
/// ```
/// assert!(joulediff_stats::welch_p(&[1.0, 1.1, 0.9], &[2.0, 2.1, 1.9]).unwrap() < 0.001);
/// ```
pub fn welch_p(first: &[f64], second: &[f64]) -> Option<f64> {
    let (a, b) = (Summary::of(first)?, Summary::of(second)?);
    let (error_a, error_b) = (a.sd?.powi(2) / a.count as f64, b.sd?.powi(2) / b.count as f64);
    let error = error_a + error_b;
    let freedom =
        error.powi(2) / (error_a.powi(2) / (a.count - 1) as f64 + error_b.powi(2) / (b.count - 1) as f64);
    let distribution = StudentsT::new(0.0, 1.0, freedom).ok()?;
    Some(2.0 * distribution.sf((b.mean - a.mean).abs() / error.sqrt()))
}

/// The difference of means in pooled standard deviations. `None` if neither sample varies.
pub fn cohens_d(first: &[f64], second: &[f64]) -> Option<f64> {
    let (a, b) = (Summary::of(first)?, Summary::of(second)?);
    let squares = (a.count - 1) as f64 * a.sd?.powi(2) + (b.count - 1) as f64 * b.sd?.powi(2);
    (squares > 0.0).then(|| (b.mean - a.mean) / (squares / (a.count + b.count - 2) as f64).sqrt())
}

/// The share of pairs in which the second sample's value is larger, less the share in which it is smaller.
pub fn cliffs_delta(first: &[f64], second: &[f64]) -> Option<f64> {
    let ranks = Ranks::of(first, second)?;
    Some(2.0 * ranks.u / (first.len() * second.len()) as f64 - 1.0)
}

/// The Mann-Whitney U test. As in SciPy, it is exact if there are no ties and a sample has at most eight
/// values; otherwise it is the normal approximation, corrected for ties and continuity.
pub fn mann_whitney_p(first: &[f64], second: &[f64]) -> Option<f64> {
    let ranks = Ranks::of(first, second)?;
    let (small, large) = (first.len().min(second.len()), first.len().max(second.len()));
    let pairs = (small * large) as f64;
    let u = ranks.u.min(pairs - ranks.u);
    let tail = if small <= 8 && ranks.ties == 0.0 {
        exact_lower_tail(small, large, u as usize)
    } else {
        let n = (small + large) as f64;
        let variance = pairs / 12.0 * (n + 1.0 - ranks.ties / (n * (n - 1.0)));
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

struct Ranks {
    /// The pairs in which the second sample's value is larger, with a tie as half.
    u: f64,
    /// Σ (t³ − t) over the groups of t equal values.
    ties: f64,
}

impl Ranks {
    fn of(first: &[f64], second: &[f64]) -> Option<Self> {
        if first.is_empty() || second.is_empty() || first.iter().chain(second).any(|value| value.is_nan()) {
            return None;
        }
        let mut all: Vec<(f64, bool)> = first
            .iter()
            .map(|&value| (value, false))
            .chain(second.iter().map(|&value| (value, true)))
            .collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut u, mut ties, mut first_below) = (0.0, 0.0, 0.0);
        for group in all.chunk_by(|a, b| a.0 == b.0) {
            let size = group.len() as f64;
            let of_second = group.iter().filter(|(_, is_second)| *is_second).count() as f64;
            u += of_second * (first_below + (size - of_second) / 2.0);
            first_below += size - of_second;
            ties += size.powi(3) - size;
        }
        Some(Self { u, ties })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_effect_sizes_match_scipy() {
        // SciPy 1.17: ttest_ind(a, b, equal_var=False).pvalue and mannwhitneyu(a, b).pvalue; then Cohen's d
        // and Cliff's delta from their definitions in NumPy.
        let ramp: Vec<f64> = (0..12).map(f64::from).collect();
        let steeper: Vec<f64> = (0..10).map(|i| f64::from(i) * 1.3 + 2.05).collect();
        let cases: [(_, &[f64], &[f64], _); 5] = [
            (
                "small",
                &[1.1, 2.3, 2.9, 4.2, 5.0],
                &[3.1, 4.8, 6.5, 7.7],
                [0.09718533, 0.11111111, 1.3808916, 0.7],
            ),
            (
                "ties",
                &[1.0, 2.0, 2.0, 3.0, 3.0, 3.0, 4.0, 9.0, 9.0, 10.0],
                &[2.0, 3.0, 5.0, 5.0, 8.0, 9.0, 11.0, 12.0, 12.0],
                [0.10724584, 0.09945348, 0.78958209, 0.45555556],
            ),
            ("tiny", &[1.0, 2.0], &[3.0, 5.0], [0.19872739, 0.33333333, 2.23606798, 1.0]),
            ("large", &ramp, &steeper, [0.15585811, 0.17646171, 0.63866729, 0.35]),
            ("one constant", &[4.0, 4.0, 4.0], &[5.0, 6.0, 8.0], [0.1180829, 0.06360257, 2.1602469, 1.0]),
        ];
        for (case, a, b, want) in cases {
            let got = [welch_p(a, b), mann_whitney_p(a, b), cohens_d(a, b), cliffs_delta(a, b)];
            for (got, want) in got.into_iter().zip(want) {
                assert!((got.unwrap() - want).abs() < 1e-7, "{case}: {got:?} against {want}");
            }
        }
    }

    #[test]
    fn constant_data_gives_no_t_test_and_no_effect_size() {
        let same = [3.0; 4];
        assert_eq!((welch_p(&same, &same), cohens_d(&same, &same)), (None, None));
        assert_eq!((mann_whitney_p(&same, &same), cliffs_delta(&same, &same)), (Some(1.0), Some(0.0)));
    }
}
