"""One module per payload format, and what they share: limits, names and numbers."""
