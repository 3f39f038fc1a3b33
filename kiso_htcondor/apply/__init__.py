"""Run the roles on the nodes that differ, and on no others."""
