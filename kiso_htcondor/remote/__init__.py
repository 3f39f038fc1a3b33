"""Running commands on nodes."""
