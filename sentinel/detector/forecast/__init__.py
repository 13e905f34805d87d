"""Regressors that say what to expect of a series."""
