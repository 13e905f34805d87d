"""Turns MQTT messages into batches: topics, layouts and rejections."""
