"""How much each feature matters to a model."""

import numpy as np

from ..model.model import Model

_BUDGET = 2 * 10**8  # in instructions times rows


def importances(model: Model, X: np.ndarray, seed: int) -> np.ndarray:
    """Each column's share of how much the predictions move when it alone is shuffled."""
    used, rng = model.program.columns(), np.random.default_rng(seed)
    cost = (len(model.program.instructions) + 10 * X.shape[1]) * max(len(used), 1)
    count = int(np.clip(_BUDGET // cost, 32, 512))
    chosen, donors = X[rng.integers(len(X), size=(2, count))]
    predict = model.predict_proba if model.n_classes else model.predict
    before, moved = predict(chosen), np.zeros(X.shape[1])
    for column in used:
        changed = chosen.copy()
        changed[:, column] = donors[:, column]
        moved[column] = np.mean(((predict(changed) - before) / model.target.spread) ** 2)
    return moved / (moved.sum() or 1.0)
