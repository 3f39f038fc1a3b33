"""Taking secrets out of text that users will pass on, and leaving their parameters in."""

from __future__ import annotations

import re
from typing import Any

_MASK = "[secret]"
# Secrets that are known by their looks.
_SHAPES = [
    (r"eyJ[\w-]+\.[\w-]+\.[\w-]*", "[token]"),
    # A claim id ends in its secret, with or without the session's settings before it.
    (r"(#\d+#\d+#)(\[[^\]]*\])?[0-9a-fA-F]{16,}", rf"\1{_MASK}"),
    (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----", "[key]"),
    (r"(://)[^/\s@]+@", r"\1[login]@"),
]

# And those that are known by their names. In doubt, a name is a secret's.
_HINT = re.compile(r"(?i)passw|passphrase|secret|token|key|credential")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SURE = re.compile(r"(?:passw(?:or)?d|passphrase|secret|credential)s?$")
_UNSURE = re.compile(r"(?<!mon)(?<!don)(?<!tur)(?<![hj]oc)(?<!whis)(?<!hot)keys?$|tokens?$")
# Before `key` or `token`, these make it a table's key or a language model's token.
_OTHER_SENSES = re.compile(
    r"sort|primary|foreign|group|join|partition|label|text|metric|public|max|min|num|new"
    r"|[be]os|pad|unk|sep|cls|mask|special|stop"
)
# At a name's end, these make it a fact about a secret.
_ABOUT = re.compile(r"file|path|dir|directory|name|type|size|length|len|count|dim|limit|column|col")
_FIGURE = re.compile(r"(?i)[-+]?\d{1,7}(\.\d+)?(e[-+]?\d+|k)?|true|false|yes|no|none|on|off")

_NAME = r"(?<![\w.-])(?P<name>[\w.-]+)"
_NEXT_NAME = r"[\w.-]+="
_SHELL_WORD = rf"""(?:'[^'\n]*'|"[^"\n]*"|(?![,;&]{_NEXT_NAME}|["'](?:\s|$))\S)+"""
# A block that is never closed runs to the end of the text, and a value goes on after a backslash.
_BLOCK = re.compile(
    r"[ \t]*@=[ \t]*(?P<tag>\S*)[ \t\r]*\n"
    r"(?P<value>(?s:.*?))(?=\n[ \t]*@(?P=tag)[ \t\r]*(?:#.*)?$|\n?\Z)",
    re.MULTILINE,
)
_SETTING = re.compile(r"(?:[ \t]+=[ \t]*|=[ \t]+)(?P<value>(?=\S)(?:.*\\[ \t\r]*\n)*.*)")
_ALONE_ON_LINE = re.compile(
    rf"=(?P<value>(?:.*\\[ \t\r]*\n)*{_SHELL_WORD}(?:[ \t]+(?!--?\w|{_NEXT_NAME})\S+)*)"
)
_QUOTED = re.compile(rf"""=(?P<value>(?:(?! {_NEXT_NAME}| --?\w)[^'"\n])+)(?=['"](?:\s|$))""")
_ASSIGNED = re.compile(rf"(?:[ \t]+=[ \t]*|=(?![ \t]))(?P<value>{_SHELL_WORD})")
_OF_OPTION = re.compile(rf"[ \t]+(?!--|=)(?P<value>{_SHELL_WORD})")


def redact(text: str) -> str:
    """For configuration, logs and errors, where a setting's value is the rest of its line."""
    return _redact(text, in_lines=True)


def redact_arguments(line: str) -> str:
    """For a command line, where a value is one word."""
    return _redact(line, in_lines=False)


def redact_values(value: Any) -> Any:
    """For parsed settings. Whatever stands under a secret's name goes whole."""
    if isinstance(value, dict):
        return {
            str(name): _MASK if _is_secret(str(name), str(item)) else redact_values(item)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [redact_values(item) for item in value]
    return value if value is None or isinstance(value, int) else redact(str(value))


def _redact(text: str, *, in_lines: bool) -> str:
    for pattern, replacement in _SHAPES:
        text = re.sub(pattern, replacement, text)
    kept, end = [], 0
    for name in re.finditer(_NAME, text) if _HINT.search(text) else ():
        if name.start() < end or not _HINT.search(name[0]):
            continue
        forms = []
        if in_lines:
            before = text[text.rfind("\n", 0, name.start()) + 1 : name.start()]
            forms += [_BLOCK, _SETTING] if before.strip() else [_BLOCK, _SETTING, _ALONE_ON_LINE]
        forms += [_QUOTED] if text.endswith(("'", '"'), 0, name.start()) else []
        forms += [_ASSIGNED, _OF_OPTION] if name[0].startswith("-") else [_ASSIGNED]
        found = next(filter(None, (form.match(text, name.end()) for form in forms)), None)
        if found and _is_secret(name[0], found["value"]):
            kept += [text[end : found.start("value")], _MASK]
            end = found.end("value")
    return "".join(kept) + text[end:]


def _is_secret(name: str, value: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    is_security_setting = name.upper().rpartition(".")[2].startswith("SEC_")
    if not words or is_security_setting or _ABOUT.fullmatch(words[-1]):
        return False
    if any(map(_SURE.search, words)):
        return True
    return not _FIGURE.fullmatch(value.strip()) and any(
        _UNSURE.search(word) and not _OTHER_SENSES.fullmatch(before)
        for before, word in zip(["", *words], words, strict=False)
    )
