"""Keeps secrets out of what is written to be handed on: runs, failure folders and bundles.

Secrets are learned from the environment, configs and suites. `hide` puts a placeholder where each
stands in a text. A variable's placeholder has its name, so `reveal` can put the value back on a
host where that variable is set.
"""

import json
import mmap
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

HIDDEN = "__hidden__"  # the placeholder of a secret that no variable holds
_PLACEHOLDER = re.compile(r"__hidden(?:_([A-Za-z]\w*?))?__")

_SECRET_NAME = re.compile(
    r"SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|TOKEN(?![A-Z])"
    r"|(?:API|ACCESS|PRIVATE|LICEN[CS]E)[_-]?KEY",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6  # a shorter value is likely to stand in other text by chance
# Ordinary settings have these names too, so they count only with a value as long as a real key.
_DOUBTFUL_NAME = re.compile(r"(?:KEY|AUTH|COOKIE|SIGNATURE|(?<![A-Z])(?:PAT|SIG))$", re.IGNORECASE)
_SHORTEST_KEY = 16

# What stands before the host in a URL. A user alone counts only on the web, where it is a token.
_URL_LOGIN = re.compile(
    r"""://((?:[^\s/?#"'<>\\:]*:|(?<=http://)|(?<=https://))[^\s/?#"<>\\]+)@(?=[\w\[])"""
)
# `--name=value`, `--name value`, and a parameter of a URL.
_NAMED_VALUE = re.compile(r"""(?:--|[?&])([\w.-]+)[= ](?!-)([^\s&#"']+)""")
_HTTP_AUTHORIZATION = re.compile(r"\b(?:Bearer|Basic) ([\w.~+/=-]{8,})")

# Each spelling of each secret, with its placeholder. Threads read it, so it is replaced whole.
_placeholders: dict[str, str] = {}
_variables: dict[str, str] = {}


class MissingSecret(Exception):
    """A stored text has a placeholder, and this process does not know the secret behind it."""


def learn(data: Any) -> None:
    """Remember the secrets in settings: in each mapping called `env`, and in URLs and flags."""
    if isinstance(data, str):
        _learn_text(data)
    elif isinstance(data, list | tuple):
        _learn_text(" ".join(word for word in data if isinstance(word, str)))
        for item in data:
            if not isinstance(item, str):
                learn(item)
    elif isinstance(data, Mapping):
        for key, value in data.items():
            if key == "env" and isinstance(value, Mapping):
                _learn_variables(value)
            learn(value)


def hide(text: str) -> str:
    """Replace every known secret, and the login of every URL, by a placeholder."""
    for secret, placeholder in _placeholders.items():
        text = text.replace(secret, placeholder)
    return _URL_LOGIN.sub(_without_login, text)


def hide_bytes(content: bytes) -> bytes:
    return os.fsencode(hide(os.fsdecode(content)))


def hide_all(data: Any) -> Any:
    """Apply `hide` to every string in JSON-like data, but for the keys of mappings."""
    return _map_strings(data, hide)


def reveal(text: str) -> str:
    """Put back the value of each hidden variable. Raises MissingSecret if one is not known."""

    def value_of(found: re.Match[str]) -> str:
        name = found[1]
        if name is None:
            raise MissingSecret(f"a password was left out of `{text}`: give that setting again")
        if name not in _variables:
            raise MissingSecret(f"the value of {name} is a secret, and was not stored: set {name}")
        return _variables[name]

    return _PLACEHOLDER.sub(value_of, text)


def holds_secret(path: Path) -> bool:
    """Whether a file has a known secret in it or, if it is text, a URL with a login."""
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return False
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            if any(content.find(os.fsencode(secret)) >= 0 for secret in _placeholders):
                return True
            if content.find(b"\0") >= 0 or content.find(b"://") < 0:
                return False
            text = os.fsdecode(content[:])
            return hide(text) != text


def _learn_variables(variables: Mapping[str, Any]) -> None:
    for name, value in variables.items():
        if isinstance(value, str) and _is_secret(name, value):
            _variables.setdefault(name, value)
            is_plain_name = re.fullmatch(r"[A-Za-z](?:_?[A-Za-z\d])*", name)
            _remember(value, f"__hidden_{name}__" if is_plain_name else HIDDEN)


def _learn_text(text: str) -> None:
    secrets = [value for name, value in _NAMED_VALUE.findall(text) if _is_secret(name, value)]
    secrets += _HTTP_AUTHORIZATION.findall(text)
    for login in _URL_LOGIN.findall(text):
        user, colon, password = login.partition(":")
        if colon:
            secrets += [password, unquote(password)]
        if len(user) >= _SHORTEST_KEY:
            secrets.append(user)
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET and not _PLACEHOLDER.search(secret):
            _remember(secret, HIDDEN)


def _is_secret(name: str, value: str) -> bool:
    if _PLACEHOLDER.search(value) or (os.path.isabs(value) and os.path.exists(value)):
        return False
    if _SECRET_NAME.search(name):
        return len(value) >= _SHORTEST_SECRET
    return len(value) >= _SHORTEST_KEY and bool(_DOUBTFUL_NAME.search(name))


def _remember(secret: str, placeholder: str) -> None:
    global _placeholders
    if secret in _placeholders:
        return
    in_shell = secret.replace("'", "'\"'\"'")
    spellings = {secret, in_shell, quote(secret, safe="", errors="replace")}
    spellings |= {json.dumps(spelling)[1:-1] for spelling in spellings}
    known = dict.fromkeys(spellings, placeholder) | _placeholders
    # The longest goes first, since one secret may have another in it.
    _placeholders = dict(sorted(known.items(), key=lambda entry: -len(entry[0])))


def _without_login(url: re.Match[str]) -> str:
    # A variable's placeholder stays, so that the login can be put together again.
    password = _PLACEHOLDER.fullmatch(url[1].rpartition(":")[2])
    if password and password[1]:
        return url[0]
    return f"://{HIDDEN}@"


def _map_strings(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, str):
        return change(data)
    if isinstance(data, list | tuple):
        return type(data)(_map_strings(item, change) for item in data)
    if isinstance(data, dict):
        return {key: _map_strings(value, change) for key, value in data.items()}
    return data


learn({"env": os.environ})
