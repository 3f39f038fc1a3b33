"""Whether a run has succeeded, why not, and the record of it."""
