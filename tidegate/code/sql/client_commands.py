"""Hides what a client program handles before the engine sees the script.

Each stand-in is as long as what it replaces, so that offsets hold. A command that may use the table
stays, fails to parse, and so is handed over.
"""

import re

from tidegate.code.sql.dialects import Rules

_QUOTED = (
    r"--[^\n]*|/\*.*?(?:\*/|\Z)|\be'(?:[^'\\]|\\.)*'|'[^']*'|\"[^\"]*\""
    r"|\$(?P<tag>\w*)\$.*?(?:\$(?P=tag)\$|\Z)"
)
_PSQL = re.compile(
    rf"{_QUOTED}|(?P<command>\\[a-z!][^\n]*\n?)"
    r"|(?P<stdin>\bfrom\s+stdin\b[^;]{0,200};)(?P<rows>.*?(?:^\\\.|\Z))",
    re.I | re.S | re.M,
)
_LINE_COMMANDS = {
    "duckdb": r"\.[a-z]+\b",
    "snowflake": r"![a-z]+\b",
    "tsql": r":(?:setvar|r|connect|on error|out|error)[ \t]",
}
_ONLY_PRINTS = re.compile(r"\W(q?echo|warn|print|d[a-z]?)\b[^\\]*$", re.I)
_BATCH_END = re.compile(r"^[ \t]*go(?:[ \t]+\d+)?[ \t]*(?=(?:--.*)?\r?$)", re.I | re.M)
_CELL_END = re.compile(r"^-- COMMAND -{10}", re.M)
_CODE_CELL = re.compile(r"^-- MAGIC %(python|scala|r|sql|sh)\b.*(\n-- MAGIC\b.*)*", re.M)
_DELIMITER = re.compile(r"^[ \t]*delimiter[ \t]+([^\w\s]+)[ \t]*(?=\r?$)", re.I | re.M)


def without_client_commands(text: str, rules: Rules, mention: re.Pattern[str] | None) -> str:
    """Blank out the commands of psql, sqlcmd and the like, and end a statement at each."""

    def hidden(command: str) -> str:
        matters = mention and mention.search(command) and not _ONLY_PRINTS.match(command.lstrip())
        return command if matters else _terminator(command)

    def psql(found: re.Match[str]) -> str:
        if found["rows"]:
            return found["stdin"] + _terminator(found["rows"])
        if (command := found["command"]) and command.lower().startswith("\\copy"):
            return " " + command[1:].replace("\n", ";")
        return hidden(command) if command else found[0]

    def code_cell(cell: re.Match[str]) -> str:
        """A Databricks notebook keeps other languages in comments. Only the table's name stays."""
        found = mention and mention.search(cell[0])
        return f";%{found[0]}".rjust(found.end()).ljust(len(cell[0])) if found else cell[0]

    text = text.replace("\ufeff", " ", 1) if text.startswith("\ufeff") else text
    if "-- Databricks notebook source" in text:
        text = _CODE_CELL.sub(code_cell, _CELL_END.sub(lambda found: _terminator(found[0]), text))
    if rules.family in ("tsql", ""):
        text = _BATCH_END.sub(lambda found: _terminator(found[0]), text)
    if rules.name in ("postgres", "redshift") and "\\" in text:
        text = _PSQL.sub(psql, text)
    if opening := _LINE_COMMANDS.get(rules.name):
        # Only between statements: inside one, a line may well begin with `.method()` or `!`.
        pattern = rf"(\A|;)((?:\s*^(?:--|{opening}).*)+)"
        lines = re.compile(rf"^{opening}.*", re.I | re.M)
        if lines.search(text):
            text = re.sub(
                pattern,
                lambda found: found[1] + lines.sub(lambda line: hidden(line[0]), found[2]),
                text,
                flags=re.I | re.M,
            )
    return _with_semicolons(text) if rules.name == "mysql" else text


def _terminator(replaced: str) -> str:
    return ";".ljust(len(replaced))


def _with_semicolons(text: str) -> str:
    """Undo MySQL's `DELIMITER //`."""
    for delimiter in {found[1] for found in _DELIMITER.finditer(text)}:
        text = re.sub(
            rf"(?im)^[ \t]*delimiter[ \t]+{re.escape(delimiter)}[ \t]*(?=\r?$)"
            rf"|{re.escape(delimiter)}(?=[ \t]*\r?$)",
            lambda found: _terminator(found[0]),
            text,
        )
    return text
