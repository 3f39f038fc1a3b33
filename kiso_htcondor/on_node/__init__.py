"""Programs that look at a pool from one of its nodes, and the code that they share.

Each is sent to the node's own Python, so it imports only the standard library and its
neighbours, whose text is sent along and shares its namespace. A program has a `main`. Its
arguments and its result are JSON, and it tells of a failure only by raising.
"""
