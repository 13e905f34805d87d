"""The shell that puts metrics onto a broker, in Sentinel's own payload."""
