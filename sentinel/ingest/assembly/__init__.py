"""What takes more than one message: gathering an entity's samples, and reducing histograms and deltas."""
