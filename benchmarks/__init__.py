"""Timings on local nodes. `scripts/benchmark` runs them, and docs/speed.md explains them."""
