"""Writes the values that tests/scipy.rs checks against: python3 scipy_reference.py > scipy.jsonl

Each line is a case: two samples, and SciPy's figures for them. A figure that SciPy gives as NaN or infinity, or
refuses, is null. SciPy has no Holm's correction or Cohen's d, so those follow their definitions.
"""

import json
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import scipy
from scipy import stats
from scipy.stats import mstats

Sample = list[float]
SHARES = [0.1, 0.5, 0.75]


def cases() -> Iterator[tuple[str, Sample, Sample]]:
    random = numpy.random.default_rng(1)

    def normal(count: int, mean: float, decimals: int) -> Sample:
        return [round(float(value), decimals) for value in random.normal(mean, 2, count)]

    yield "one each", [1.0], [2.0]
    yield "one against three", [1.0], [2.0, 0.5, 4.0]
    yield "constant and equal", [3.0] * 9, [3.0] * 9
    yield "constant and apart", [3.0] * 9, [4.0] * 9
    yield "one constant", [4.0] * 8, normal(8, 5, 3)
    yield "a spike", [1.0] * 10 + [50.0], normal(11, 5, 3)
    for count in [2, 3, 4, 5, 6, 8, 11, 12, 13, 14, 30, 50, 51]:
        yield f"{count} each", normal(count, 20, 4), normal(count, 21, 4)
    for count in [4, 9, 13, 14, 40]:
        yield f"{count} each with ties", normal(count, 20, 0), normal(count, 21, 0)
    for first, second in [(2, 30), (8, 9), (9, 10), (45, 7)]:
        yield f"{first} against {second}", normal(first, 20, 4), normal(second, 22, 4)
    yield "unequal with ties", normal(5, 20, 0), normal(17, 21, 0)
    yield "skewed", [round(float(value), 3) for value in random.lognormal(0, 1, 200)], normal(60, 9, 3)
    yield "two modes", normal(10, 20, 3) + normal(10, 60, 3), normal(20, 40, 3)
    yield "nanojoules", [value * 1e-9 for value in normal(10, 20, 4)], [value * 1e-9 for value in normal(10, 23, 4)]


def holm(p_values: Sample) -> Any:
    order = numpy.argsort(p_values)
    steps = numpy.array(p_values)[order] * numpy.arange(len(order), 0, -1)
    return numpy.minimum(numpy.maximum.accumulate(steps), 1)[numpy.argsort(order)]


def cohens_d(a: Sample, b: Sample) -> Any:
    return stats.ttest_ind(b, a).statistic * math.sqrt(1 / len(a) + 1 / len(b))


def figures(a: Sample, b: Sample) -> dict[str, Callable[[], Any]]:
    def a12() -> Any:
        return stats.mannwhitneyu(b, a).statistic / len(a) / len(b)

    def width() -> Any:
        low, high = mstats.mquantiles_cimj(a, 0.5)
        return high - low

    found: dict[str, Callable[[], Any]] = {
        "shapiro_wilk": lambda: stats.shapiro(a),
        "dagostino_pearson": lambda: stats.normaltest(a),
        "welch_p": lambda: stats.ttest_ind(a, b, equal_var=False).pvalue,
        "welch_interval": lambda: stats.ttest_ind(b, a, equal_var=False).confidence_interval(),
        "mann_whitney_p": lambda: stats.mannwhitneyu(a, b).pvalue,
        "kruskal_wallis": lambda: stats.kruskal(a, b, a[: (len(a) + 1) // 2]),
        "cohens_d": lambda: cohens_d(a, b),
        "cliffs_delta": lambda: 2 * a12() - 1,
        "vargha_delaney_a12": a12,
        "holm": lambda: holm([min(1 / (1 + value**2), 1) for value in a[:6]]),
        "linear": lambda: numpy.quantile(a, SHARES),
        "harrell_davis": lambda: mstats.hdquantiles(a, SHARES).filled(math.nan),
        "maritz_jarrett": lambda: mstats.mquantiles_cimj(a, 0.5),
        "maritz_jarrett_upper": lambda: mstats.mquantiles_cimj(a, 0.75, alpha=0.1),
        "rciw": lambda: width() / mstats.hdquantiles(a, 0.5).filled(math.nan),
        "rmad": lambda: stats.median_abs_deviation(a) / numpy.median(a),
    }
    if len(a) == len(b):
        found["paired_t_p"] = lambda: stats.ttest_rel(a, b).pvalue
        found["wilcoxon_p"] = lambda: stats.wilcoxon(a, b).pvalue
        found["pearson"] = lambda: stats.pearsonr(a, b)
        found["spearman"] = lambda: stats.spearmanr(a, b)
    return found


def numbers(figure: Callable[[], Any]) -> Sample | None:
    try:
        value = figure()
    except ValueError:
        return None
    parts = [float(part) for part in numpy.ravel(list(value) if hasattr(value, "pvalue") else value)]
    return [float(f"{part:.11g}") for part in parts] if all(map(math.isfinite, parts)) else None


def main() -> None:
    warnings.simplefilter("ignore")
    for name, a, b in cases():
        want = {key: numbers(figure) for key, figure in figures(a, b).items()}
        print(json.dumps({"name": name, "scipy": scipy.__version__, "a": a, "b": b, "want": want}))


if __name__ == "__main__":
    main()
