"""From a folder on the laptop to its jobs' results. A run's record is on its submit node."""
