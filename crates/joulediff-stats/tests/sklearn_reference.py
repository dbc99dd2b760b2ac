"""Writes the values that tests/sklearn.rs checks against: python3 sklearn_reference.py > sklearn.jsonl

Each line is a case: counts of features, a target, and what scikit-learn's forest makes of them.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy
import sklearn
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

FOLDS = 10


def cases() -> Iterator[tuple[str, Any, Any]]:
    random = numpy.random.default_rng(1)
    rows = random.poisson([0.3, 1, 2, 4, 8, 16, 3, 3, 50, 1], (80, 10))
    noise = random.normal(0, 1, 80)
    yield "one planted", rows, rows[:, 6] + noise
    yield "a step beside a slope", rows, 6 * (rows[:, 2] > 2) + 0.4 * rows[:, 5] + noise
    yield "a product", rows, rows[:, 3] * rows[:, 1] + noise
    yield "nothing planted", rows, noise


def main() -> None:
    for name, rows, targets in cases():
        targets = targets.round(3)
        forest = RandomForestRegressor(random_state=566784)
        unseen = cross_val_predict(forest, rows, targets, cv=KFold(FOLDS, shuffle=True, random_state=1))
        want = {
            "importances": forest.fit(rows, targets).feature_importances_.round(4).tolist(),
            "r2": round(r2_score(targets, unseen), 4),
        }
        case = {"name": name, "sklearn": sklearn.__version__, "folds": FOLDS, **want}
        print(json.dumps({**case, "rows": rows.tolist(), "targets": targets.tolist()}, separators=(",", ":")))


if __name__ == "__main__":
    main()
