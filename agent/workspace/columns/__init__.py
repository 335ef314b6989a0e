"""The columns of simulated users: their settings, playback, replays and links."""
