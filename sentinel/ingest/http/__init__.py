"""Samples that come over HTTP."""
