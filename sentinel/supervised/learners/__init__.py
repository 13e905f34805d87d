"""The seven kinds of model that users teach. `learner` is their interface, and `options` their settings."""
