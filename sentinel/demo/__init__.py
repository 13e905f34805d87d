"""A simulated fleet that publishes to the daemon over MQTT, as a real one would."""
