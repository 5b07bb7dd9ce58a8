"""URLs as we show and store them: without the credentials that people type into them."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# A password may hold "/", "?" and "@", but "host:8080/" is a port, where URLs have ports.
# A user alone is a token on the web, and elsewhere part of the address (abfs://container@account).
_LOGIN = re.compile(
    r"(?:(?:(?<=s3://)|(?<=s3a://))[^\s/:@]*:|(?<=://)[^\s/:]*:(?!\d{1,5}/))[^\s@]*@(?:[^\s/?]*@)?"
    r"|(?:(?<=http://)|(?<=https://))[^\s/?]*@"
)
# Outside the web, a "?" is a wildcard unless "name=" follows it.
_QUERY = re.compile(r"(://\S*?)\?[\w.%&-]+=[^\s'\"]*|(\bhttps?://[^\s?]*)\?[^\s'\"]+")
_DATABASE = re.compile(r"(sqlite|duckdb|postgres(?:ql)?)(?:\+\w+)?://")
_SAME_STORE = {"s3a": "s3", "abfss": "abfs", "az": "abfs", "gcs": "gs", "postgres": "postgresql"}


def redact(text: str) -> str:
    """Remove `user:password@` and the query string from every URL in `text`."""
    if _DATABASE.match(text):  # all of it is one URL, whose password may hold anything
        text = re.sub(r"(?<=://)(?!/)[^/:]*:(?!\d+(/[^@]*)?\?)\S[^@]*@(?:[^?]*@)?", "", text)
        text = re.sub(r"\?[\w.%&-]+=.*", "", text, flags=re.DOTALL)
    return _QUERY.sub(lambda match: match[1] or match[2], _LOGIN.sub("", text))


def is_database(url: str) -> bool:
    return bool(_DATABASE.match(url))


def store_of(url: str) -> str:
    """The usual name of the protocol of a URL, such as s3 for s3a://; "" for a path."""
    protocol = url.partition("://")[0].partition("+")[0] if "://" in url else ""
    return _SAME_STORE.get(protocol, protocol)


def without_login(url: str, options: Mapping[str, Any] | None) -> tuple[str, dict[str, Any]]:
    """Move a login from an S3 URL, where s3fs would take it for the bucket, into the options."""
    options = dict(options or {})
    chain, separator, last = url.rpartition("::")
    if store_of(last) != "s3" or not (match := _LOGIN.search(last)):
        return url, options
    key, _, secret = match[0][:-1].partition(":")
    login: dict[str, Any] = {"key": unquote(key), "secret": unquote(secret)} if secret else {}
    if chain:  # fsspec takes the options of a chain by protocol
        protocol = last.partition("://")[0]
        login = {protocol: options.get(protocol, {}) | login}
    return chain + separator + last.replace(match[0], "", 1), options | login


def address_of(fs: "AbstractFileSystem", path: str, url: str) -> str:
    """Return the URL to show for `path`, on the file system that was opened from `url`.

    fsspec's own lacks whatever of a URL became an option, such as an Azure account or a host.
    """
    shown = redact(url)
    if (host := re.match(r"[\w+]+://[^/]+", shown)) and "::" not in shown:
        top = fs._strip_protocol(f"{host[0]}/x").removesuffix("/x")
        if f"{path}/".startswith(f"{top}/"):
            return redact(host[0] + path.removeprefix(top))
    return redact(fs.unstrip_protocol(path)).removeprefix("file://")
