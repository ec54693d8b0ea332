"""scikit-learn estimators over the manager."""
