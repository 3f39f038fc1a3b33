"""Timings on local nodes. See scripts/benchmark and docs/internals/speed.md."""
