"""Episodes, incidents, mutes and feedback."""
