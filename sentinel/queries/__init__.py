"""Typed questions to a state, their typed answers, and how the answers of several partitions merge."""
