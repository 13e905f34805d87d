"""Tells others of alerts. The outbox is state and does no I/O; the notifier's threads empty it."""
