"""Memory tests: say some lines, and see whether the model is still sent what a question needs."""
