//! The forest against scikit-learn's. `sklearn_reference.py` has the calls, and writes `sklearn.jsonl`. The two draw
//! different bootstrap samples and folds, so they agree only as two seeds of either would.

use joulediff_stats::Forest;
use serde_json::{Value, from_value};

fn first(importances: &[f64]) -> Option<usize> {
    (0..importances.len()).max_by(|&a, &b| importances[a].total_cmp(&importances[b]))
}

#[test]
fn importances_and_fit_are_those_of_scikit_learn() {
    for line in include_str!("sklearn.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let numbers = |name: &str| from_value::<Vec<f64>>(case[name].clone()).unwrap();
        let (rows, want): (Vec<Vec<f64>>, _) =
            (from_value(case["rows"].clone()).unwrap(), numbers("importances"));
        let forest =
            Forest::fit(&rows, &numbers("targets"), from_value(case["folds"].clone()).unwrap(), 1).unwrap();
        let (name, r2) = (&case["name"], case["r2"].as_f64().unwrap());
        let furthest = forest.importances.iter().zip(&want).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        println!(
            "{name}: feature {:?} first; R² {:.3} for {r2}; importances within {furthest:.3}",
            first(&want),
            forest.r2
        );
        assert!(furthest < 0.04 && (forest.r2 - r2).abs() < 0.12, "{name}: {forest:?}");
        assert_eq!(forest.r2 > 0.0, r2 > 0.0, "{name}");
        assert!(r2 <= 0.0 || first(&forest.importances) == first(&want), "{name}");
    }
}
