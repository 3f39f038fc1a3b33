"""Turn labelled machines into a working HTCondor pool, proven by a real job."""

__version__ = "0.1.0"
