"""Repeating and varying runs, and comparing them."""
