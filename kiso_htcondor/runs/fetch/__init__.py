"""Bringing a run's results to the laptop, from wherever its jobs put them."""
