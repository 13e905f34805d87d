"""The shell that runs history through the engine: files or a Prometheus server in, alerts and scores out."""
