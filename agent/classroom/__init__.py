"""What a class works on: the exercises, and the ticket graph of the State page."""
