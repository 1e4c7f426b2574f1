"""Renames the columns back where a frame is loaded, so that no later code has to change."""

import re
from collections.abc import Iterator, Sequence

import libcst as cst

from tidegate.code.edits import Splice
from tidegate.code.embedded.masking import is_statement
from tidegate.code.embedded.text import escaped, has_hole
from tidegate.code.problems import Problem
from tidegate.code.python.column_uses import COMBINES, ColumnMention, FrameFlow, effect, mentions
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.loads import FrameLoad
from tidegate.code.python.values import texts_in, union
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.schemas import columns_of
from tidegate.code.sql.widenings import Way, widening_of
from tidegate.code.words import Words, cased_like
from tidegate.core.changes import Change, Loss, Rename, Retype, Supersede
from tidegate.core.findings import FindingKind
from tidegate.patching.model import TAKES_ALL_COLUMNS, PatchRequest, remedy_for_loss, table_name
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.frame_calls import imports_for, merging_calls, renaming_calls
from tidegate.patching.python.frame_text import names_in, quote_at, renames_back
from tidegate.patching.sql.superseded import fit_of

METHOD = (
    "The frame is loaded straight from the table, and the column is given its old name in the "
    "same expression, before any other code sees it."
)
_MERGING_METHOD = (
    "The frame is loaded straight from the table, and the old column is filled from the new one in "
    "the same expression, before any other code sees it."
)
_COLUMN_OPTIONS = ("columns", "parse_dates", "dtype", "index_col", "schema_overrides")
_CHANGES_CASE = re.compile(
    r"(?m)^(?=.*\b(columns|rename)\b).*\b(lower|upper|casefold|to_(lower|upper)case)\b(?![\"'=])"
)
_MAKES_A_COLUMN = (
    r"""\[["']{0}["']\]\s*=[^=]|(alias|with_?column|name=|:|\bas)\W{{0,3}}{0}\b|\b{0}="""
)


class FramePatcher:
    """Patches the calls that load the changed table into a frame."""

    def __init__(self, module: Interpreter, request: PatchRequest) -> None:
        self._module = module
        self._syntax = module.syntax
        self._request = request
        self._merges = [each for each in request.supersessions if not each.is_dropped]
        self._retired = [
            Rename(column=each.column, new_name=each.new_name)
            for each in request.supersessions
            if each.is_dropped
        ]
        self._renames = [*request.renames, *self._retired]
        old = {change.column.partition(".")[0].lower() for change in request.changes}
        new = {name.lower() for name in request.new_names}
        self._old = Words(old)
        recased = {each.column.lower() for each in self._renames if each.only_changes_case}
        self._reuses_names = bool(old & new - recased)
        self._schema = columns_of(request.table, request.schemas) or {}
        others = [name for name in self._schema if name.lower() not in old]
        self._flow = FrameFlow(self._syntax, old | new, others, module.is_exported)

    def is_affected(self, load: FrameLoad) -> bool:
        """Whether the load's options or later code may use a changed column."""
        options = [load.call.keywords.get(name, ()) for name in _COLUMN_OPTIONS]
        if any(self._old.occur_in(text.string) for text in names_in(union(options))):
            return True
        picked = [text.string for text in texts_in(options[0])]
        if picked and not has_hole("".join(picked)):
            return False
        return self._flow.may_expose(load.node, load.library)

    def is_renamed_back(self, load: FrameLoad) -> bool:
        """Whether the code already gives each renamed column its old name."""
        undone = [self._undoes(load, each) for each in self._renames]
        undone += [self._is_merged(load, each) for each in self._merges]
        return bool(undone) and all(undone)

    def patch(self, load: FrameLoad) -> FileResult:
        """Rename the columns back at the load, or report the uses that need a person."""
        if not self.is_affected(load):
            return FileResult()
        if self._request.additions:
            return self._with_additions(load)
        kept = Rename | Supersede
        lost = [c for c in self._request.changes if not isinstance(c, kept) or "." in c.column]
        if problems := tuple(problem for change in lost for problem in self._uses(load, change)):
            return FileResult(problems=problems)
        unmerged = [splice for each in self._retired for splice in self._unmerged(load, each)]
        renamed = self._with_renames(load)
        return FileResult.combined(
            [
                renamed,
                self._merged(load),
                FileResult(tuple(unmerged), assurance="checked", method=METHOD)
                if unmerged
                else FileResult(),
            ]
        )

    def _merged(self, load: FrameLoad) -> FileResult:
        """Fill each superseded column from its successor, unless the code sees to that itself."""
        call, end, suffix = load.call, self._syntax.span(load.node)[1], ""
        for change in (each for each in self._merges if not self._is_merged(load, each)):
            if self._reads_unmerged(change):
                uses_old = self._mentions(Words([change.column]))
                if not (uses_old or COMBINES.search(self._syntax.source)):
                    continue
                return self._refusal(load, f"other code here reads {change.new_name}")
            options = (text for name in _COLUMN_OPTIONS for text in call.keywords.get(name, ()))
            is_picked = "columns" in call.keywords or any(
                self._old.occur_in(text.string) for text in names_in(tuple(options))
            )
            if is_picked or len(call.args) > 3 or any(each.star for each in call.node.args):
                return self._refusal(load, "its options may pick or name the column")
            if {"chunksize", "iter_batches"} & call.keywords.keys() or self._qualifiers(load):
                return self._refusal(load, "it is read in chunks, or by the table's name")
            old, new = map(self._schema.get, (change.column, change.new_name))
            if fit_of(old, new, rules_to_try(self._request.dialect)[0]) is None:
                return self._refusal(load, "the two columns differ in type")
            if not (calls := self._merging_calls(load, change)):
                return self._refusal(load, "tidegate has no such edit for its library")
            suffix += calls
        if not suffix:
            return FileResult()
        splices = (*imports_for(load.library, self._syntax.source), Splice(end, end, suffix))
        return FileResult(splices, assurance="checked", method=_MERGING_METHOD)

    def _merging_calls(self, load: FrameLoad, change: Rename | Supersede) -> str | None:
        new, old = self._spellings(load, Rename(column=change.column, new_name=change.new_name))[0]
        return merging_calls(load.library, old, new, quote_at(self._syntax, load.node))

    def _is_merged(self, load: FrameLoad, change: Supersede) -> bool:
        """Whether the frame's own expression, or the next line about it, reads both columns."""
        names = (Words([change.column]), Words([change.new_name]))
        return any(all(e.occur_in(line) for e in names) for line in self._first_lines(load))

    def _reads_unmerged(self, change: Supersede) -> bool:
        """Whether the code names the successor on a line without the old column."""
        old, source = Words([change.column]), self._syntax.source
        found = (each.offset for each in self._mentions(Words([change.new_name])))
        lines = (source[source.rfind("\n", 0, at) + 1 :].partition("\n")[0] for at in found)
        return self._reads(change.new_name) and not all(map(old.occur_in, lines))

    def _unmerged(self, load: FrameLoad, rename: Rename) -> Iterator[Splice]:
        """Once the old column is gone, put a rename in the place of the calls that merged it."""
        start, calls = self._syntax.span(load.node)[1], self._merging_calls(load, rename)
        if calls and (at := self._syntax.source.find(calls, start, self._line_end(load.node))) >= 0:
            back, quote = dict(self._spellings(load, rename)), quote_at(self._syntax, load.node)
            yield Splice(at, at + len(calls), renaming_calls(load.library, back, set(), quote))

    def _with_renames(self, load: FrameLoad) -> FileResult:
        renames = [each for each in self._renames if not self._undoes(load, each)]
        for each in (each for each in self._retired if each in renames):
            if any(self._unmerged(load, each)):
                renames.remove(each)
            elif self._reads(each.new_name) and self._has_old_name(each):
                return self._refusal(load, f"the code reads both {each.column} and its successor")
        # Renaming back would break code that is written for the new schema.
        unused = (each for each in renames if not self._has_old_name(each))
        adopted = [each for each in unused if self._reads(each.new_name)]
        if adopted and COMBINES.search(self._syntax.source):
            return self._refusal(load, f"{adopted[0].new_name} may be its column or another's")
        if not (renames := [each for each in renames if each not in adopted]):
            return FileResult()
        spellings = (pair for each in renames for pair in self._spellings(load, each))
        return self._renamed_back(load, dict(spellings))

    def _with_additions(self, load: FrameLoad) -> FileResult:
        """Report a frame that would show an added column, unless the code only picks it by name."""
        unwatched = FrameFlow(self._syntax, (), list(self._schema), self._module.is_exported)
        is_picked = all(map(self._reads, self._request.new_names))
        may_clash = COMBINES.search(self._syntax.source)
        if is_picked and not may_clash and not unwatched.may_expose(load.node, load.library):
            return FileResult()
        start = self._syntax.start(load.node)
        return FileResult(problems=(Problem.unknown(FindingKind.STAR, start, TAKES_ALL_COLUMNS),))

    def _renamed_back(self, load: FrameLoad, back: dict[str, str]) -> FileResult:
        if load.library is None:
            return self._refusal(load, "its library is not known")
        if self._reuses_names and load.library in ("spark", "snowpark"):
            return self._refusal(load, "a name passes from one column to another")
        call = load.call
        if {"chunksize", "iter_batches"} & call.keywords.keys():
            return self._refusal(load, "it is read in chunks")
        if len(call.args) > 3 or any(each.star for each in call.node.args):
            return self._refusal(load, "its options cannot be told apart")
        splices = list(self._option_edits(load, back))
        start, end = self._syntax.span(load.node)
        inside = {each.offset for each in self._mentions(self._old) if start <= each.offset < end}
        if inside != {each.start for each in splices}:
            return self._refusal(load, "its options name the column in a way that is not edited")
        index = {text.string for text in texts_in(call.keywords.get("index_col", ()))}
        quote = quote_at(self._syntax, load.node)
        suffix = renaming_calls(load.library, back, index, quote)
        if qualifiers := self._qualifiers(load):
            if len(qualifiers) > 1 or "." in qualifiers[0] or load.library == "snowpark":
                return self._refusal(load, "later code qualifies it with the table's name")
            method = "alias" if load.library == "spark" else "set_alias"
            suffix += f".{method}({quote}{escaped(qualifiers[0], quote)}{quote})"
        splices.append(Splice(end, end, suffix))
        return FileResult(splices=tuple(splices), assurance="checked", method=METHOD)

    def _qualifiers(self, load: FrameLoad) -> list[str]:
        """The table names with which later code qualifies the column.

        A renamed column no longer answers to `orders.amount`, unless the frame is so named.
        """
        if load.library not in ("spark", "snowpark", "duckdb"):
            return []
        pattern = re.compile(
            rf"((?:\w+\.)*\b{re.escape(table_name(self._request))})`?\.`?(\w+|\*)", re.I
        )
        texts = (use.text.string for use in self._module.trace.uses if use.role != "message")
        found = (pair for text in texts if not is_statement(text) for pair in pattern.findall(text))
        names = {name for name, column in found if column == "*" or self._old.occur_in(column)}
        return sorted(names)

    def _option_edits(self, load: FrameLoad, back: dict[str, str]) -> Iterator[Splice]:
        forth = {old: new for new, old in back.items()}
        for text in names_in(union(load.call.keywords.get(n, ()) for n in _COLUMN_OPTIONS)):
            if text.string in forth:
                first, last = text.chars[0], text.chars[-1]
                new_name = escaped(forth[text.string], first.quoting or "")
                yield Splice(first.start, last.end, new_name)

    def _refusal(self, load: FrameLoad, cause: str) -> FileResult:
        reason = (
            f"This loads {self._request.table}, and the column cannot be renamed back here: "
            f"{cause}. Rename it by hand."
        )
        if self._merges and not self._renames:
            pair = self._merges[0]
            reason = (
                f"This loads {self._request.table}, and the columns cannot be merged here: "
                f"{cause}. Read {pair.new_name}, and {pair.column} where that is empty."
            )
        problem = Problem.breaks(FindingKind.UNSUPPORTED, self._syntax.start(load.node), reason)
        return FileResult(problems=(problem,))

    def _spellings(self, load: FrameLoad, rename: Rename) -> list[tuple[str, str]]:
        """The new and the old name. Frames tell cases apart, so the code's own spelling leads."""
        old = rename.column
        if rename.only_changes_case:
            return [(rename.new_name, old)]
        stored = [name for name in self._schema if name.lower() == old.lower()]
        changes_case = _CHANGES_CASE.search(self._syntax.source)
        written = [] if changes_case else [each.word for each in self._mentions(Words([old]))]
        known = written or stored
        spelt = [old if old in known or not known else known[0]]
        if changes_case and load.library == "pandas":
            # Nothing shows how the driver spells it, and pandas passes over a name that it lacks.
            spelt += [old.lower(), old.upper()]
        return [(cased_like(rename.new_name, each, old), each) for each in dict.fromkeys(spelt)]

    def _undoes(self, load: FrameLoad, rename: Rename) -> bool:
        """Whether the frame's own expression, or a later line about its variable, renames back."""
        return any(renames_back(rename, line) for line in self._first_lines(load))

    def _first_lines(self, load: FrameLoad) -> list[str]:
        """The rest of the frame's own expression, and the next statement about its variable."""
        lines = [self._syntax.source[self._syntax.span(load.node)[1] : self._line_end(load.node)]]
        holder = self._statement(load.node)
        if isinstance(holder, cst.Assign) and not self._reuses_names:
            target = holder.targets[0].target
            readers = self._flow.readers(target) if isinstance(target, cst.Name) else ()
            later = (each for each in readers if self._syntax.start(each) > self._line_end(holder))
            lines += [self._syntax.code(self._statement(each)) for each in later][:1]
        return lines

    def _statement(self, node: cst.CSTNode) -> cst.CSTNode:
        kinds = cst.BaseSmallStatement | cst.BaseStatement
        return next(n for n in (node, *self._syntax.ancestors(node)) if isinstance(n, kinds))

    def _line_end(self, node: cst.CSTNode) -> int:
        """The end of the chain of calls that the node starts."""
        while isinstance(parent := self._syntax.parents[node], cst.Attribute | cst.Call):
            node = parent
        return self._syntax.span(node)[1]

    def _has_old_name(self, rename: Rename) -> bool:
        found = self._mentions(Words([rename.column]))
        return any(not rename.only_changes_case or each.word != rename.new_name for each in found)

    def _reads(self, column: str) -> bool:
        """Whether the code names a column that it does not make itself."""
        makes = re.search(_MAKES_A_COLUMN.format(re.escape(column)), self._syntax.source, re.I)
        return not makes and bool(self._mentions(Words([column])))

    def _only_adds_range(self, change: Retype) -> bool:
        """Whether the frame gets the same kind of values, and no code here casts any."""
        old = change.old_type or self._schema.get(change.column)
        wider = widening_of(old, change.new_type, rules_to_try(self._request.dialect)[0])
        may_cast = re.search(
            r"astype|cast|dtype|to_sql|saveAsTable|insertInto", self._syntax.source
        )
        return bool(wider and wider.way is Way.RANGE and not may_cast)

    def _uses(self, load: FrameLoad, change: Change) -> Iterator[Problem]:
        if isinstance(change, Retype) and self._only_adds_range(change):
            return
        name = change.column.rpartition(".")[2]
        cast = rf"(?i)^(?=.*\b(astype|cast)\().*\b{re.escape(name)}\b"
        if isinstance(change, Retype) and any(
            re.match(cast, line) and (change.old_type or "\n").lower() in line.lower()
            for line in self._syntax.source.splitlines()
        ):
            return
        remedy = remedy_for_loss(change) if isinstance(change, Loss) else "Check it by hand."
        found = self._mentions(Words([name]))
        for mention in found:
            what = effect(self._syntax, mention)
            reason = f"Column {change}: this use affects {what}. {remedy}".rstrip()
            yield Problem.breaks(FindingKind.COLUMN, mention.offset, reason)
        if not found:
            reason = f"Column {change}: this frame may pass it to the output. {remedy}".rstrip()
            yield Problem.unknown(FindingKind.STAR, self._syntax.start(load.node), reason)

    def _mentions(self, words: Words) -> Sequence[ColumnMention]:
        return mentions(self._syntax, self._module.trace.uses, words)
