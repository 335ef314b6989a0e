"""Sending turns to an agent and recording what happened."""
