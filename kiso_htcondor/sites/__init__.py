"""Where nodes come from: one adapter per testbed."""
