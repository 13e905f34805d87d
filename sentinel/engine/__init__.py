"""Owns the series and entities, runs the models, opens and closes alerts. No I/O, and no clock."""
