"""A room: an instructor and the students who joined by its link."""
