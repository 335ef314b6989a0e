"""The support-ticket graph, which shows how nodes share one state."""
