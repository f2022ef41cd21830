"""Copies a workbook with new values in some cells of one sheet. All else stays byte for byte. Text is no formula."""

import html
import io
import json
import math
import re
import shutil
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from openpyxl.formula.translate import Translator
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.datetime import to_excel
from openpyxl.xml.constants import ARC_CONTENT_TYPES, ARC_STYLE

from imputo.errors import InvalidInputError, Notice, quoted
from imputo.io.excel import markup
from imputo.io.excel.markup import SavedCell, attributes_of, element, spelled
from imputo.io.excel.worksheets import Area
from imputo.io.excel.xlsx_reader import Workbook
from imputo.tables.cells import is_null

LONGEST_TEXT = 32_767
GENERAL = "0"  # the number format
_SHEET_DATA = re.compile(r"<(\w+:|)sheetData\s*(/?)>")
_SHEET_DATA_END = re.compile(r"</(?:\w+:)?sheetData\s*>")
_DIMENSION, _COLUMN, _MERGED_CELLS, _STYLES, _STYLE = map(element, ("dimension", "col", "mergeCells", "cellXfs", "xf"))
_CHAIN_ENTRY = re.compile(r"<(?:\w+:)?(?:Override|Relationship)\s[^>]*calcChain[^>]*/>")
# The workbook's calcPr must stand before any of these.
_AFTER_CALCULATION = re.compile(
    r"<(\w+:|)(?:oleSize|customWorkbookViews|pivotCaches|smartTagPr|smartTagTypes|webPublishing|fileRecoveryPr"
    r"|webPublishObjects|extLst)\b|</(\w+:|)workbook\s*>"
)
_REFERENCES = re.compile(r"(?<![!\w$:])\$?[A-Z]{1,3}\$?\d+(?::\$?[A-Z]{1,3}\$?\d+)?(?![\w(])")


class Edit(NamedTuple):
    value: Any  # a cell, or a datetime or time
    number_format: str | None = None  # None leaves the cell's own
    fills: str | None = None  # the name of the column, if the value fills a gap


RowEdits = tuple[int, dict[int, Edit]]  # a line, and its edits by column


def _as_utf8(text: str) -> bytes:
    return re.sub(r"""(?i)^(<\?xml[^>]*encoding=["'])utf-16""", r"\1UTF-8", text, count=1).encode()


class Styles:
    """A workbook's cell styles, which gain a copy wherever one is needed with another number format."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._text = markup.text_of(archive.read(ARC_STYLE)) if ARC_STYLE in archive.NameToInfo else ""
        self._list = _STYLES.search(self._text)
        self._saved = list(_STYLE.finditer(self._list["content"] or "")) if self._list else []
        self._formats = [attributes_of(style).get("numFmtId", GENERAL) for style in self._saved]
        self._added: dict[tuple[int, str], int] = {}

    def number_format(self, style: int) -> str:
        return self._formats[style] if style < len(self._formats) else GENERAL

    @property
    def exist(self) -> bool:
        return bool(self._saved)

    def with_format(self, style: int, number_format: str | None) -> int:
        if number_format in (None, self.number_format(style)) or style >= len(self._saved):
            return style
        return self._added.setdefault((style, str(number_format)), len(self._saved) + len(self._added))

    def changed_part(self) -> bytes | None:
        if not self._added or not self._list:
            return None
        prefix, content = self._list["prefix"], self._list["content"]
        for style, number_format in self._added:
            attributes = attributes_of(self._saved[style]) | {"numFmtId": number_format, "applyNumberFormat": "1"}
            content += spelled(f"{prefix}xf", attributes, self._saved[style]["content"] or "")
        styles = spelled(f"{prefix}cellXfs", {"count": str(len(self._saved) + len(self._added))}, content)
        return _as_utf8(self._text[: self._list.start()] + styles + self._text[self._list.end() :])


def _saved_form(value: Any, epoch: datetime) -> tuple[str, str]:
    """A value's type and text, where Excel can hold it as such. The type of text is "str"."""
    if isinstance(value, bool):
        return "b", str(int(value))
    if isinstance(value, datetime | time):
        return "n", repr(float(to_excel(value, epoch))).removesuffix(".0")
    # Excel would round a longer integer.
    if (isinstance(value, int) and abs(value) < 10**15) or (isinstance(value, float) and math.isfinite(value)):
        return "n", repr(value)
    text = value if isinstance(value, str) else repr(value) if isinstance(value, float) else json.dumps(value)
    if len(text) > LONGEST_TEXT:
        raise InvalidInputError(f"xlsx cannot hold {quoted(text)}, which is too long. Ask for CSV.")
    return "str", markup.encoded(text)


class _SheetEditor:
    def __init__(self, workbook: Workbook, title: str, styles: Styles, edits: Iterator[RowEdits]) -> None:
        self._archive, self._part, self._epoch = workbook.archive, workbook.sheet_part(title), workbook.wb.epoch
        self._styles, self._edits, self._next = styles, edits, next(edits, None)
        self._prefix, self._line = "", 0
        self._column_styles: list[tuple[int, int, int]] = []
        self._merged_starts = sorted(markup.merged_areas(self._archive, self._part), key=lambda area: -area[1])
        self._merged_here: list[Area] = []
        self._unmerged: set[Area] = set()
        # Cells that share a formula find its text in the first of them. If that one loses it, each needs its own.
        self._shared: dict[str, Translator] = {}
        self._orphaned: set[str] = set()
        self.replaced_formulas: list[str] = []

    @property
    def has_edits_left(self) -> bool:
        return self._next is not None

    def _formula_text(self, cell: SavedCell, formula: re.Match[str]) -> str:
        shared = self._shared.get(attributes_of(formula).get("si", ""))
        return shared.translate_formula(cell.name)[1:] if shared else html.unescape(formula["content"] or "")

    def _formula(self, cell: SavedCell) -> re.Match[str] | None:
        formula = markup.FORMULA.search(cell.content)
        if formula and formula["content"] and (index := attributes_of(formula).get("si")):
            self._shared[index] = Translator(f"={html.unescape(formula['content'])}", cell.name)
        return formula

    def _standalone(self, cell: SavedCell, formula: re.Match[str]) -> str:
        if attributes_of(formula).get("si") not in self._orphaned:
            return formula[0]
        return spelled(f"{self._prefix}f", {}, html.escape(self._formula_text(cell, formula), quote=False))

    def _stays(self, cell: SavedCell, formula: re.Match[str], edits: dict[int, Edit]) -> bool:
        """Whether a formula shows a gap because of another gap in its row, or also gives other cells their values."""
        attributes, text = attributes_of(formula), self._formula_text(cell, formula)
        if attributes.get("t") != "shared" and ":" in attributes.get("ref", ""):
            return True
        others = {at: edit.fills for at, edit in edits.items() if at != cell.column and edit.fills}
        if any(f"[{name}]" in text for name in others.values()):  # as the columns of an Excel table are named
            return True
        areas = (range_boundaries(found.replace("$", "")) for found in _REFERENCES.findall(text))
        return any(
            top <= cell.line <= bottom and any(left <= column <= right for column in others)
            for left, top, right, bottom in areas
        )

    def _kept_formula(self, cell: SavedCell, edits: dict[int, Edit]) -> str:
        if not (formula := self._formula(cell)):
            return ""
        if self._stays(cell, formula, edits):
            return self._standalone(cell, formula)
        self.replaced_formulas.append(cell.name)
        if formula["content"] and (index := attributes_of(formula).get("si")):
            self._orphaned.add(index)
        return ""

    def _unedited(self, cell: SavedCell) -> str:
        """With its place written out, since a cell may have come in before it."""
        formula = self._formula(cell)
        content = cell.content.replace(formula[0], self._standalone(cell, formula)) if formula else cell.content
        if "r" in cell.attributes and content == cell.content:
            return cell.text
        return spelled(f"{self._prefix}c", {"r": cell.name} | cell.attributes, content)

    def _cell(self, name: str, edit: Edit, style: int, formula: str = "") -> str:
        prefix, attributes = self._prefix, {"r": name}
        if style := self._styles.with_format(style, edit.number_format):
            attributes["s"] = str(style)
        if is_null(edit.value):
            return spelled(f"{prefix}c", attributes)
        kind, text = _saved_form(edit.value, self._epoch)
        if kind == "str" and not formula:
            content = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
            return spelled(f"{prefix}c", attributes | {"t": "inlineStr"}, content)
        if kind != "n":
            attributes["t"] = kind
        return spelled(f"{prefix}c", attributes, f"{formula}<{prefix}v>{text}</{prefix}v>")

    def _inherited_style(self, row: dict[str, str], column: int) -> int:
        if row.get("customFormat") in markup.TRUE:
            return int(row.get("s", 0))
        return next((style for first, last, style in self._column_styles if first <= column <= last), 0)

    def _unmerge(self, line: int, edits: dict[int, Edit]) -> None:
        """A fill would be hidden under a merged cell, or stand for all of its rows."""
        while self._merged_starts and self._merged_starts[-1][1] <= line:
            self._merged_here.append(self._merged_starts.pop())
        self._merged_here = [area for area in self._merged_here if area[3] >= line]
        self._unmerged.update(area for area in self._merged_here if any(area[0] <= at <= area[2] for at in edits))

    def _row(self, line: int, edits: dict[int, Edit], saved: re.Match[str] | None = None) -> str:
        attributes = {"r": str(line)} | (attributes_of(saved) if saved else {})
        attributes.pop("spans", None)  # a hint of the row's width
        cells = {cell.column: cell for cell in markup.cells_of(saved, line)} if saved else {}
        self._unmerge(line, edits)
        texts = []
        for column in sorted(cells.keys() | edits.keys()):
            cell, edit = cells.get(column), edits.get(column)
            if not cell:
                name = f"{get_column_letter(column)}{line}"
                texts.append(self._cell(name, edits[column], self._inherited_style(attributes, column)))
            elif not edit or (is_null(edit.value) and markup.has_formula(cell.content)):
                texts.append(self._unedited(cell))
            else:
                style = int(cell.attributes.get("s", 0))
                texts.append(self._cell(cell.name, edit, style, self._kept_formula(cell, edits)))
        return spelled(f"{self._prefix}row", attributes, "".join(texts))

    def _take(self) -> RowEdits:
        assert self._next
        taken, self._next = self._next, next(self._edits, None)
        return taken

    def _new_rows(self, before: float) -> Iterator[str]:
        while self._next and self._next[0] < before:
            yield self._row(*self._take())

    def _rows(self, text: str) -> Iterator[str]:
        end = 0
        for row in markup.ROW.finditer(text):
            yield text[end : row.start()]
            self._line, end = markup.line_of(row, self._line), row.end()
            yield from self._new_rows(before=self._line)
            if self._next and self._next[0] == self._line:
                yield self._row(*self._take(), row)
            elif "shared" in row[0]:
                yield self._with_own_formulas(row)
            else:
                yield row[0]
        yield text[end:]

    def _with_own_formulas(self, row: re.Match[str]) -> str:
        cells = list(markup.cells_of(row, self._line))
        is_same = [self._unedited(cell) == cell.text for cell in cells]
        return row[0] if all(is_same) else self._row(self._line, {}, row)

    def _head(self, text: str, corner: tuple[int, int]) -> str:
        for column in map(attributes_of, _COLUMN.finditer(text)):
            self._column_styles.append((int(column["min"]), int(column["max"]), int(column.get("style", 0))))

        def widened(found: re.Match[str]) -> str:
            left, top, right, bottom = (end or 1 for end in range_boundaries(attributes_of(found)["ref"]))
            if right >= corner[0] and bottom >= corner[1]:
                return found[0]
            end = f"{get_column_letter(max(right, corner[0]))}{max(bottom, corner[1])}"
            return spelled(f"{self._prefix}dimension", {"ref": f"{get_column_letter(left)}{top}:{end}"})

        return _DIMENSION.sub(widened, text, count=1)

    def _tail(self, text: str) -> str:
        def remaining(found: re.Match[str]) -> str:
            kept = [
                one[0] for one in markup.MERGED_CELL.finditer(found[0]) if markup.area_of(one) not in self._unmerged
            ]
            return spelled(f"{self._prefix}mergeCells", {"count": str(len(kept))}, "".join(kept)) if kept else ""

        return _MERGED_CELLS.sub(remaining, text, count=1) if self._unmerged else text

    def texts(self, corner: tuple[int, int]) -> Iterator[str]:
        for number, piece in enumerate(markup.pieces(self._archive, self._part)):
            if number == 0 and (start := _SHEET_DATA.search(piece)):
                self._prefix = start[1]
                yield self._head(piece[: start.start()], corner) + f"<{self._prefix}sheetData>"
                piece = (f"</{self._prefix}sheetData>" if start[2] else "") + piece[start.end() :]
            end = _SHEET_DATA_END.search(piece) if "sheetData" in piece else None
            yield from self._rows(piece[: end.start()] if end else piece)
            if end:
                yield from self._new_rows(before=math.inf)
                yield self._tail(piece[end.start() :])


def _recalculating(workbook_xml: bytes) -> bytes:
    """Asks a spreadsheet program to calculate on opening. `calcCompleted` tells the reader that values are saved."""
    text, wanted = markup.text_of(workbook_xml), {"fullCalcOnLoad": "1", "calcCompleted": "0"}
    if found := markup.CALCULATION.search(text):
        if attributes_of(found).get("fullCalcOnLoad") in markup.TRUE:
            return workbook_xml
        settings = spelled(f"{found['prefix']}calcPr", attributes_of(found) | wanted)
        return _as_utf8(text[: found.start()] + settings + text[found.end() :])
    if not (after := _AFTER_CALCULATION.search(text)):
        return workbook_xml
    settings = spelled(f"{after[1] or after[2] or ''}calcPr", wanted)
    return _as_utf8(text[: after.start()] + settings + text[after.start() :])


def _without_chain(archive: zipfile.ZipFile) -> dict[str, bytes | None]:
    """Excel calls a workbook damaged if its list of formulas names a cell that has none. Without one, it makes one."""
    changed: dict[str, bytes | None] = {name: None for name in archive.namelist() if name.endswith("calcChain.xml")}
    for name in archive.namelist() if changed else ():
        if name == ARC_CONTENT_TYPES or name.endswith("workbook.xml.rels"):
            changed[name] = _as_utf8(_CHAIN_ENTRY.sub("", markup.text_of(archive.read(name))))
    return changed


def _add(answer: zipfile.ZipFile, sent: zipfile.ZipInfo, content: IO[bytes]) -> None:
    member = zipfile.ZipInfo(sent.filename, sent.date_time)
    member.compress_type = zipfile.ZIP_DEFLATED
    # From the size, zipfile knows whether it needs the 64-bit form, which some spreadsheet programs reject.
    member.file_size = sent.file_size if isinstance(content, zipfile.ZipExtFile) else content.seek(0, io.SEEK_END)
    content.seek(0)
    with answer.open(member, "w") as target:
        shutil.copyfileobj(content, target)


def write_edited(
    workbook: Workbook, title: str, styles: Styles, edits: Iterator[RowEdits], corner: tuple[int, int], sink: IO[bytes]
) -> list[Notice]:
    """`edits` come in the order of their lines, and reach at most to the column and line of `corner`."""
    archive, part, editor = workbook.archive, workbook.sheet_part(title), _SheetEditor(workbook, title, styles, edits)
    has_edits, notices = editor.has_edits_left, []
    with TemporaryFile() as edited, zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as answer:
        edited.writelines(map(_as_utf8, editor.texts(corner)))
        changed: dict[str, bytes | None] = {}
        if replaced := editor.replaced_formulas:
            changed |= _without_chain(archive)
            message = f"Fills replace the formulas that showed a gap, {len(replaced):,} in all, such as {replaced[0]}."
            notices.append(Notice("formulas_replaced", None, message))
        if changed_styles := styles.changed_part():
            changed[ARC_STYLE] = changed_styles
        sheets = (markup.pieces(archive, workbook.sheet_part(page.title)) for page in workbook.wb.worksheets)
        if has_edits and any(map(markup.has_formula, chain.from_iterable(sheets))):
            changed[workbook.main_part] = _recalculating(archive.read(workbook.main_part))
            message = "The workbook's formulas show their old values until a spreadsheet program recalculates them."
            notices.append(Notice("stale_formulas", None, message))
        for member in archive.infolist():
            if member.filename == part:
                _add(answer, member, edited)
            elif member.filename not in changed:
                with archive.open(member) as content:
                    _add(answer, member, content)
            elif new_content := changed[member.filename]:
                _add(answer, member, io.BytesIO(new_content))
    return notices
