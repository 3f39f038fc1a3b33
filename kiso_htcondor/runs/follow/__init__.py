"""Waiting for a run's jobs, and telling a wait from a stall."""
