"""Turns bytes into samples. Knows no model."""
