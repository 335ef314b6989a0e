SIGN = "open"
