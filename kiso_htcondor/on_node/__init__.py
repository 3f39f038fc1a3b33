"""Programs that look at a pool from one of its nodes.

Each is sent to the node's own Python, so it imports only the standard library and `tools`, and
has a `main` whose arguments and result are JSON.
"""
