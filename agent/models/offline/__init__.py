"""A deterministic chat model that is rules, not an LLM. It is frozen, and learns no new phrasing.

`clauses` cuts a text into clauses, and `meaning` says what each is about. `facts` collects the
clauses of a whole prompt. `reply` decides the next move, with the help of `answers`, `dialogue` and
`shop`, and `wording` phrases it. `summary` stands in for a summarizer.
"""
