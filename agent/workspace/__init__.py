"""A visitor's workspace: its database, its turns, its columns and their scenarios."""
