"""Readers of saved conversations."""
