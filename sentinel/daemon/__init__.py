"""The shell that owns the clock, the sockets and the threads around one engine."""
