"""What we ask of HTCondor's own daemons and tools."""
