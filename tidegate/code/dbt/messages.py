"""Words what a rendering could not tell, without the placeholders that stand for it in SQL."""

import re

from tidegate.code.dbt.project import DbtProject
from tidegate.code.dbt.relations import MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.dbt.sandbox import UNKNOWN, UNSET

_QUALIFIER = rf"\b(?:{MODEL_SCHEMA}|{SOURCE_DATABASE}|tidegate_(?:database|source|other))\."
_WORDS_FOR = {
    _QUALIFIER: "",
    rf"(?:\b{UNKNOWN}\w*\.)+(?=\w)": "",
    rf"(['\"`]?)\b{UNSET}\b\1": "a var or env_var that has no value here",
    rf"(['\"`]?)\b{UNKNOWN}\b\1": "a value that is only known when dbt runs",
    rf"{UNSET}|{UNKNOWN}": "…",
}


def in_plain_words(message: str) -> str:
    """A message about rendered SQL, with words in place of our placeholders."""
    for placeholder, words in _WORDS_FOR.items():
        message = re.sub(placeholder, words, message, flags=re.I)
    return message


def unknown_macro(name: str, project: DbtProject) -> str:
    """Say that a macro is unknown, and what helps: `dbt deps` only if a package is missing."""
    if project.missing_packages:
        return (
            f"The macro {name} is unknown, and a package that the project declares is not "
            "installed. Run `dbt deps` first."
        )
    return (
        f"The macro {name} is unknown: neither the project nor an installed package defines it. "
        "Define it or declare its package, or else check this file yourself."
    )
