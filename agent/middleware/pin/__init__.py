"""`pin`: old turns become notes of their facts."""
