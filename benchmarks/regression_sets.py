"""The regression problems: a folder's CSV files, Friedman's three, and laws of physics."""

from pathlib import Path

import common
import numpy as np
from sklearn.datasets import make_friedman1, make_friedman2, make_friedman3

ROWS = 1000
# Each law's inputs are uniform on (1, 3), and the noise is 5% of its standard deviation.
LAWS = {
    "gravitation": (5, lambda m, n, x, y, z: m * n / (x**2 + y**2 + z**2)),
    "planck": (3, lambda omega, T, c: omega**3 / (c**2 * np.expm1(omega / T))),
    "interference": (3, lambda a, b, phase: a + b + 2 * np.sqrt(a * b) * np.cos(2 * phase)),
}


def load(folder):
    sets = {path.stem: common.read(path) for path in sorted(Path(folder).glob("*.csv"))}
    sets["friedman1"] = make_friedman1(ROWS, noise=1.0, random_state=0)
    sets["friedman2"] = make_friedman2(ROWS, noise=125.0, random_state=0)
    sets["friedman3"] = make_friedman3(ROWS, noise=0.1, random_state=0)
    for name, (n_features, law) in LAWS.items():
        rng = np.random.default_rng(0)
        X = rng.uniform(1, 3, (ROWS, n_features))
        y = law(*X.T)
        sets[name] = X, y + rng.normal(0, 0.05 * y.std(), ROWS)
    return sets
