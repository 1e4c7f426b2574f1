"""Words a change to a column, as something done or as something wanted."""

from tidegate.core.changes import Change, Drop, Redefine, Rename, Retype, Supersede


def as_done(change: Change) -> str:
    """Say what happened to the column: `email was renamed to mail`."""
    match change:
        case Rename():
            return f"{change.column} was renamed to {change.new_name}"
        case Supersede():
            return f"{change.column} stopped filling and {change.new_name} took its place"
        case Drop() | Redefine():
            return f"{change.column} {change.fate}"
        case Retype():
            return str(change)


def as_wanted(change: Change) -> str:
    """Say what is to be done to the column: `rename email to mail`."""
    match change:
        case Rename() | Supersede():
            return f"rename {change.column} to {change.new_name}"
        case Drop():
            return f"drop {change.column}"
        case Redefine():
            return f"change the meaning of {change.column}"
        case Retype():
            return f"change the type of {change.column} to {change.new_type}"
