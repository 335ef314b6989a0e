"""`recall`: the newest turns are sent whole, and older ones are quoted where they matter."""
