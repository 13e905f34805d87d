"""Renders /metrics, for a daemon's one state or a worker's partitions."""
