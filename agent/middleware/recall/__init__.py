"""`recall`: what left the history comes back for the calls that it bears on."""
