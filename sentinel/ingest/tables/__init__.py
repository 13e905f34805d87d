"""The one file reader. `table` gives named columns of any table; `history` gives batches of samples."""
