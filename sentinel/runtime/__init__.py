"""The state, its journal entries, reload and supervision, for the daemon and a cluster's worker alike."""
