"""The replay of DDL, as definitions for `check`."""

from pathlib import Path

from tidegate.checking.declared import ddl_definitions
from tidegate.checking.definitions import Definition, Key
from tidegate.code.ddl import schema
from tidegate.code.files import SourceFile
from tidegate.core.encoding import Encoding

DEFINES = schema._DEFINES


class Schema:
    def __init__(self, parse: schema.Parser) -> None:
        self._schema = schema.Schema(parse)
        self.unread, self.only_defining = self._schema.unread, self._schema.only_defining

    def run(self, location: Path, text: str) -> None:
        self._schema.run(SourceFile(location, text, Encoding()))

    @property
    def tables(self) -> dict[Key, Definition]:
        return {each.key: each for each in ddl_definitions(self._schema, self._schema)[1]}

    def taking_for_granted(self, later: "Schema") -> list[Definition]:
        return ddl_definitions(self._schema, later._schema)[0]
