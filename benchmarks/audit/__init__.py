"""How well and how fast the audit finds losses: `python -m benchmarks.audit`.

Tune the audit's rules only on `tuning.toml`. Never read `held_out.toml`, and only score it.
Its precision and recall in `docs/audit.md` may not fall by more than a point.
"""
