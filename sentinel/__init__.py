"""Sentinel learns metric streams and alerts when something is off."""
