"""A workspace in a SQLite file, with its backup."""
