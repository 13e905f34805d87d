"""All of the statistics. It knows nothing of alerts or storage, does no I/O and reads no clock."""
