"""Keep the credentials that people type into URLs out of everything that we show or store."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

# A password may hold "/", "?" and "@", but outside S3 "host:8080/" is a port.
# A user alone is a token on the web, and elsewhere part of the address (abfs://container@account).
_LOGIN = re.compile(
    r"(?:(?:(?<=s3://)|(?<=s3a://))[^\s/:@]*:|(?<=://)[^\s/:@]*:(?!\d{1,5}/))[^\s@]*@(?:[^\s/?]*@)?"
    r"|(?:(?<=http://)|(?<=https://))[^\s/?]*@"
)
# Outside the web, a "?" with no "=" after it is a wildcard.
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*|(\bhttps?://[^\s?]*)\?[^\s'\"]+")


def redact(text: str) -> str:
    """Remove `user:password@` and the query string from every URL in `text`."""
    return _QUERY.sub(lambda match: match[1] or match[2], _LOGIN.sub("", text))


def without_login(url: str, options: Mapping[str, Any] | None) -> tuple[str, dict[str, Any]]:
    """Move a login from an S3 URL, where s3fs would take it for the bucket, into the options."""
    if not url.startswith(("s3://", "s3a://")):
        return url, dict(options or {})
    match = _LOGIN.search(url)
    key, _, secret = (match[0][:-1] if match else "").partition(":")
    login = {"key": unquote(key), "secret": unquote(secret)} if secret else {}
    return redact(url), {**(options or {}), **login}
