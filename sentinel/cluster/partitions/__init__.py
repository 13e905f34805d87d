"""A partition's state, kept as a function of its log."""
