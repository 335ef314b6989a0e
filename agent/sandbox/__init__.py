"""Running a visitor's Python in Monty, an interpreter with no files, network or environment."""
