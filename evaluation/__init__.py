"""How well Sentinel detects, and the training of its verdict."""
