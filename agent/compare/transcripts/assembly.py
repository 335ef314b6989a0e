PUBLIC_MESSAGE_MB = 4  # Only `compare/size.py` reads this, and both go together.
