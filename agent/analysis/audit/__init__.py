"""Finding the values that steps dropped or hid, with no fact to look for."""
