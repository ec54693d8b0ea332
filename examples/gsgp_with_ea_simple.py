"""The geometric semantic operators in DEAP's own loop, with no manager."""

import random

from deap import algorithms, tools
from sklearn.model_selection import train_test_split

from deap_ensemble import datasets, gsgp, primitive_set

random.seed(0)
X, y = datasets.load("yacht")
X, X_test, y, y_test = train_test_split(X, y, random_state=0)
toolbox = gsgp.toolbox(primitive_set(X.shape[1]), X, y)

hall = tools.HallOfFame(1)
algorithms.eaSimple(toolbox.population(n=20), toolbox, 0.3, 0.6, 100, None, hall, verbose=False)
print(hall[0], "has test RMSE", ((hall[0].predict(X_test) - y_test) ** 2).mean() ** 0.5)
