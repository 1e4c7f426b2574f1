"""Where a control may be sent, and how much of that address may be shown."""

import re
from ipaddress import ip_address
from urllib.parse import unquote, unquote_plus, urlsplit

from tidegate.core.wording import clipped

_LONGEST = 2048
# URL parsers disagree about where the host ends when anything else is present.
_PLAIN = re.compile(r"[!-\[\]-~]+")


def endpoint_fault(endpoint: str) -> str | None:
    """Say what is wrong with a control's URL, in words that follow "the endpoint".

    Returns None if nothing is. The words quote no part of the address.
    """
    if len(endpoint) > _LONGEST:
        return f"is longer than {_LONGEST:,} characters"
    if not _PLAIN.fullmatch(endpoint):
        return "holds a space, a backslash or a character outside ASCII"
    try:
        parts = urlsplit(endpoint)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return "is not a URL that starts with https://"
    except ValueError:
        return "has a malformed host or port"
    if "@" in parts.netloc:
        return "holds user info, which belongs in the grant's token_env"
    if "#" in endpoint:
        return "has a fragment"
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        return "must use HTTPS, since its host is not loopback"
    return None


def is_loopback(host: str) -> bool:
    """Whether the host is this machine's own address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def shown(endpoint: str) -> str:
    """Return the URL without user info, query or fragment, even if it is malformed."""
    address, *hidden = re.split("[?#]", endpoint, maxsplit=1)
    if endpoint_fault(endpoint) and "@" in endpoint:
        # A password may itself hold "/", "?" or "#", so only what follows the last "@" is safe.
        address = "…" if "@" in "".join(hidden) else re.sub(r"(?s)^(\w+://)?.*@", r"\1", address)
    return clipped(address, _LONGEST) + ("?…" if hidden else "")


def query_values(endpoint: str) -> set[str]:
    """Return the values in the URL's query, in each spelling that a receiver might echo."""
    written = (pair.split("=", 1)[-1] for pair in urlsplit(endpoint).query.split("&"))
    return {form for each in written for form in (each, unquote(each), unquote_plus(each)) if form}
