"""Reads the inlets, and writes each sample to the partition of its entity."""
