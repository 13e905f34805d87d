"""The mathematics. No I/O, and no clock."""
