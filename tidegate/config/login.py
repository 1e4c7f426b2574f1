"""Who is at the keyboard, as far as the operating system knows."""

import getpass


def login_name() -> str:
    """Return the operating system's name for the current user, or `unknown`."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
