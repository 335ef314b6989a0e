"""The State page."""
