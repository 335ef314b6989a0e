"""A server's visitors: their workspaces, limits, budgets and expiry."""
