//! Every statistic against SciPy, on ties, tiny and unequal samples and constant data. `scipy_reference.py` has the
//! calls, and writes `scipy.jsonl`.

use joulediff_stats::*;
use serde_json::Value;

const SHARES: [f64; 3] = [0.1, 0.5, 0.75];

/// What we give in place of SciPy's figure, where the data has no spread to go by.
fn departure(case: &str, figure: &str) -> Option<Option<Vec<f64>>> {
    match (case, figure) {
        // SciPy calls constant data perfectly normal, constant differences certain, and two points a perfect line.
        ("constant and equal" | "constant and apart" | "one constant", "shapiro_wilk")
        | ("constant and apart", "paired_t_p" | "welch_p")
        | ("2 each", "pearson")
        | ("one each" | "one against three", "rmad" | "cohens_d") => Some(None),
        ("one each" | "one against three", "harrell_davis") => Some(Some(vec![1.0; 3])),
        // SciPy takes the root of a rounding error below zero.
        ("constant and equal" | "constant and apart", "maritz_jarrett_upper") => Some(Some(vec![3.0; 2])),
        _ => None,
    }
}

fn ours(figure: &str, a: &[f64], b: &[f64]) -> Option<Vec<f64>> {
    let pairs: Vec<(f64, f64)> = a.iter().copied().zip(b.iter().copied()).collect();
    let sample = Quantiles::of(a)?;
    let one = |value: f64| vec![value];
    let test = |test: Test| vec![test.statistic, test.p];
    let ends = |interval: Interval| vec![interval.low, interval.high];
    match figure {
        "shapiro_wilk" => shapiro_wilk(a).map(test),
        "dagostino_pearson" => dagostino_pearson(a).map(test),
        "welch_p" => welch_p(a, b).map(one),
        "welch_interval" => welch_interval(a, b, 0.05).map(ends),
        "mann_whitney_p" => mann_whitney_p(a, b).map(one),
        "kruskal_wallis" => kruskal_wallis(&[a, b, &a[..a.len().div_ceil(2)]]).map(test),
        "cohens_d" => cohens_d(a, b).map(one),
        "cliffs_delta" => cliffs_delta(a, b).map(one),
        "vargha_delaney_a12" => vargha_delaney_a12(a, b).map(one),
        "holm" => Some(holm(&a.iter().take(6).map(|value| 1.0 / (1.0 + value * value)).collect::<Vec<_>>())),
        "linear" => SHARES.iter().map(|&share| sample.linear(share)).collect(),
        "harrell_davis" => SHARES.iter().map(|&share| sample.harrell_davis(share)).collect(),
        "maritz_jarrett" => sample.maritz_jarrett(0.5, 0.05).map(ends),
        "maritz_jarrett_upper" => sample.maritz_jarrett(0.75, 0.1).map(ends),
        "rciw" => sample.rciw(0.05).map(one),
        "rmad" => sample.rmad().map(one),
        "paired_t_p" => paired_t_p(&pairs).map(one),
        "wilcoxon_p" => wilcoxon_p(&pairs).map(one),
        "pearson" => pearson(&pairs).map(test),
        "spearman" => spearman(&pairs).map(test),
        _ => panic!("no such figure as {figure}"),
    }
}

#[test]
fn every_statistic_matches_scipy() {
    let numbers = |value: &Value| serde_json::from_value::<Option<Vec<f64>>>(value.clone()).unwrap();
    let (mut checked, mut misses) = (0, Vec::new());
    for line in include_str!("scipy.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (a, b) = (numbers(&case["a"]).unwrap(), numbers(&case["b"]).unwrap());
        for (figure, want) in case["want"].as_object().unwrap() {
            let got = ours(figure, &a, &b);
            let want = departure(case["name"].as_str().unwrap(), figure).unwrap_or_else(|| numbers(want));
            // SciPy's Shapiro-Wilk takes its normal scores from a coarser approximation.
            let tolerance = if figure == "shapiro_wilk" { 1e-5 } else { 1e-7 };
            let is_close = |(got, want): (&f64, &f64)| (got - want).abs() <= tolerance * want.abs() + 1e-16;
            let agrees = match (&got, &want) {
                (Some(got), Some(want)) => got.len() == want.len() && got.iter().zip(want).all(is_close),
                _ => got == want,
            };
            misses.extend((!agrees).then(|| format!("{}, {figure}: {got:?} against {want:?}", case["name"])));
            checked += 1;
        }
    }
    assert!(misses.is_empty() && checked > 600, "of {checked}:\n{}", misses.join("\n"));
}
