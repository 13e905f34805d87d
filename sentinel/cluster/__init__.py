"""Runs the daemon's state as one of many workers on RabbitMQ's streams. It holds no detection logic.

    MQTT -> inlets (by topic) -> an inlet's owner decodes -> partitions (by entity) -> a partition's owner applies

The broker chooses the owners. What an owner does follows from its log alone, so two at once do no harm.
"""
