"""Taking secrets out of text that users will pass on."""

from __future__ import annotations

import re
from typing import Any

_SECRET_NAME = r"\b(?!SEC_)\w*(?:passw(?:or)?d|secret|token|key|credential)s?"
# A value goes on after a backslash. A block that is never closed runs to the end of the text.
_VALUE = r"(?=\S)(?:.*\\[ \t\r]*\n)*.*"
_BLOCK = r"(?s:.*?)(?=^[ \t]*@(?-i:(?P=tag))[ \t\r]*(?:#.*)?$|\Z)"
_SECRETS = [
    (rf"(?im)({_SECRET_NAME}[ \t]*@=[ \t]*(?P<tag>\S*)[ \t\r]*\n){_BLOCK}", r"\1[secret]\n"),
    (r"eyJ[\w-]+\.[\w-]+\.[\w-]*", "[token]"),
    # A claim id ends in its secret, with or without the session's settings before it.
    (r"(#\d+#\d+#)(\[[^\]]*\])?[0-9a-fA-F]{16,}", r"\1[secret]"),
    (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----", "[key]"),
    (r"(://)[^/\s@]+@", r"\1[login]@"),
    (r"(?i)((?<!\S)--[\w-]*(?:password|secret|token|api[-_]?key)[ \t]+)\S+", r"\1[secret]"),
    # The user's own, such as API_KEY = ... or STARTER_JOB_ENVIRONMENT = "PASSWORD=...".
    (rf"(?i)({_SECRET_NAME}[ \t]*=[ \t]*){_VALUE}", r"\1[secret]"),
]
_NAMES_A_SECRET = re.compile(r"(?i)(?!SEC_).*(passw|passphrase|secret|token|key|credential)")


def redact(text: str) -> str:
    for pattern, replacement in _SECRETS:
        text = re.sub(pattern, replacement, text)
    return text


def redact_values(value: Any) -> Any:
    """For parsed settings. Whatever stands under a name that suggests a secret goes whole."""
    if isinstance(value, dict):
        return {
            str(name): "[secret]" if _NAMES_A_SECRET.match(str(name)) else redact_values(item)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [redact_values(item) for item in value]
    return value if value is None or isinstance(value, int) else redact(str(value))
