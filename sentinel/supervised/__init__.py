"""Models that users teach: from a table (`fit`, `predict`), or live from samples (`streams`, `causes`)."""
