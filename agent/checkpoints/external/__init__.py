"""Other programs' databases, read as data only and never changed."""
