"""A server's visitors and rooms: their workspaces, limits, budgets and expiry."""
