"""What HTCondor's `use` templates touch, among the settings that hold a pool together.

A test compares this with the releases' own parsers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

UNKNOWN = "$(KNOWN_ONLY_ON_THE_NODE)"

_ALLOW = "ALLOW_ADMINISTRATOR ALLOW_DAEMON ALLOW_NEGOTIATOR ALLOW_READ ALLOW_WRITE"
_SECURED = f"security:strong {_ALLOW} SEC_READ_AUTHENTICATION"
_ADD_A_DAEMON = (
    *("role:centralmanager", "role:execute", "role:submit"),
    *("feature:adstash", "feature:childcollector", "feature:ganglia", "feature:krb"),
    *("feature:oauth", "feature:pelicancache", "experimental:collectornode", "experimental:had"),
)
# Each word is a setting, with its value where that decides something, or another template.
_TOUCHES = {
    **dict.fromkeys(_ADD_A_DAEMON, "DAEMON_LIST"),
    "role:personal": "CONDOR_HOST COLLECTOR_HOST=$(CONDOR_HOST):0 DAEMON_LIST",
    "role:get_htcondor_central_manager": "security:get_htcondor_idtokens role:centralmanager",
    "role:get_htcondor_execute": "security:get_htcondor_idtokens role:execute",
    "role:get_htcondor_submit": "security:get_htcondor_idtokens role:submit",
    "security:fips": "security:strong SEC_DEFAULT_CRYPTO_METHODS",
    "security:get_htcondor_idtokens": "security:recommended TRUST_DOMAIN"
    " SEC_CLIENT_AUTHENTICATION_METHODS SEC_DEFAULT_AUTHENTICATION_METHODS"
    " SEC_READ_AUTHENTICATION_METHODS",
    "security:host_based": f"{_ALLOW} ALLOW_NEGOTIATOR_SCHEDD ALLOW_READ_COLLECTOR"
    " ALLOW_READ_STARTD ALLOW_WRITE_COLLECTOR ALLOW_WRITE_STARTD",
    "security:recommended": "security:recommended_v24_0",
    "security:recommended_v24_0": f"{_SECURED} SEC_CLIENT_AUTHENTICATION",
    "security:recommended_v9_0": f"{_SECURED} SEC_READ_ENCRYPTION SEC_READ_INTEGRITY",
    "security:strong": "security:with_authentication SEC_DEFAULT_ENCRYPTION",
    "security:user_based": "security:recommended security:host_based",
    "security:with_authentication": "SEC_DEFAULT_AUTHENTICATION SEC_DEFAULT_INTEGRITY",
    "feature:hpc_annex": "COLLECTOR_HOST SCHEDD.COLLECTOR_HOST DAEMON_LIST"
    " AP_COLLECTOR.ALLOW_ADVERTISE_MASTER AP_COLLECTOR.ALLOW_ADVERTISE_STARTD",
    "feature:remote_config": "feature:remote_runtime_config",
    "feature:remote_runtime_config": "ALLOW_CONFIG",
}


def touched(use: str) -> Iterator[tuple[str, str, str]]:
    """Yield template, setting and value for what follows `use`, as in `ROLE : Submit, Execute`."""
    category, _, listed = (part.strip() for part in use.partition(":"))
    for name in _names(listed):
        template = f"{category}:{name}"
        for setting, value in _settings(template.lower()):
            yield template, setting, value


def _settings(template: str) -> Iterator[tuple[str, str]]:
    for word in _TOUCHES.get(template, "").split():
        if word in _TOUCHES:
            yield from _settings(word)
        else:
            setting, _, value = word.partition("=")
            yield setting, value or UNKNOWN


def _names(listed: str) -> Iterator[str]:
    """Skip the templates' arguments, which may hold commas and brackets."""
    depth = 0
    for token in re.findall(r'"[^"]*"|[()]|\w+', listed):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if not depth and token.isidentifier():
            yield token
