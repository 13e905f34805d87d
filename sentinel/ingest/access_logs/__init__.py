"""Access logs and applications' events, from files or MQTT, as batches of requests."""
