"""Where a run is kept: on its submit node, in its event logs, and on the laptop."""
