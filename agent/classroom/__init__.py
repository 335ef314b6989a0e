"""The agents that the app itself runs: the demo agent and the ticket graph."""
