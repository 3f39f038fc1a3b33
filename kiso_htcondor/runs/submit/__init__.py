"""From an uploaded project to jobs in a queue: a dry run first, and HTCondor's refusals placed."""
