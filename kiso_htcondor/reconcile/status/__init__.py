"""The nodes that the file expects, against those that the pool has."""
