"""The commands, as the command line and the Kiso plugin both run them."""

from kiso_htcondor.engine.up import up

__all__ = ["up"]
