"""Turns requests into per-visitor behaviour, and judges it against the site's own population. No I/O, no clock."""
