"""The editor in which a visitor writes Python."""
