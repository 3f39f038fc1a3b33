"""Find why a pool or a job is stuck. Nothing here changes a node."""
