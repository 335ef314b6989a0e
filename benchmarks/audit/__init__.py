"""How well and how fast the audit finds losses: `python -m benchmarks.audit`."""
