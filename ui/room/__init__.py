"""The Room page, and what a room adds to the other pages."""
