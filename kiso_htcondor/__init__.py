"""Turn labelled machines into a working HTCondor pool, proven by a real job."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kiso_htcondor.base.version import __version__ as __version__

if TYPE_CHECKING:
    from kiso_htcondor.api import Deployment, InputError, PoolError

__all__ = ["Deployment", "InputError", "PoolError"]


def __getattr__(name: str) -> object:
    """Import on first use: Kiso and Ansible load this package too, and need none of these."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kiso_htcondor import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
