"""Connections to an MQTT broker."""
