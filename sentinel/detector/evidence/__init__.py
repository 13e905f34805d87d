"""Measures of how unusual a value is."""
