"""Frozen predictors and their files. They need no population, toolbox or training row."""
