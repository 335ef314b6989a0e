"""Replaying recorded conversations under several policies."""
