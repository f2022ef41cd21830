"""Fills a stored table in parts, which any processes can work on, and joins them into what `fill_into` writes.

Where rows stand alone, a part is a run of the table's stored chunks. Where they belong together, it is some of the
pieces of `pieces.py`. Neither chunks nor pieces depend on the number of parts, so neither does a byte of the result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from imputo.imputer.bulk import AuditedOptions, BulkFill, Written, fill_into
from imputo.imputer.changes import ChangeLog, Changes
from imputo.imputer.chunking import chunks_to_fill
from imputo.imputer.core import DRAWS_THAT_COST_A_FILL
from imputo.imputer.filling import Filling
from imputo.imputer.model import FittedModel
from imputo.imputer.piece_files import FilledPiece, PieceRows
from imputo.imputer.review import Review
from imputo.imputer.spool import Spool, SpooledChunk
from imputo.io.array_files import reading_arrays, writing_arrays
from imputo.io.chunked import ChunkedTable
from imputo.tables.table import Table

# A part takes some seconds, beside which the queue and the store cost little. Idle workers get smaller ones.
MOST_PART_CELLS, FEWEST_PART_CELLS = 4_000_000, 500_000
MOST_PARTS = 1000

Report = Callable[[float], None]


@dataclass(frozen=True)
class Part:
    start: int  # of the table's stored chunks, or of its pieces
    stop: int
    pieces: Path | None = None


def _runs(length: int, count: int) -> Iterator[tuple[int, int]]:
    count = min(count, length)
    return pairwise(length * number // count for number in range(count + 1))


def _spools(paths: list[Path]) -> Iterator[Spool]:
    """Only one file is open at a time."""
    for path in paths:
        with reading_arrays(path) as arrays:
            yield Spool(arrays)


def _filled_pieces(paths: list[Path]) -> Iterator[FilledPiece]:
    for path in paths:
        with reading_arrays(path) as arrays:
            yield from (FilledPiece.load(arrays, entry) for entry in arrays.index["pieces"])


@dataclass(frozen=True)
class PartedFill:
    model: FittedModel
    table: ChunkedTable
    options: AuditedOptions  # with a seed
    changes: Changes | None
    report: Report  # hears of the one call that is under way

    def _part_count(self, workers: int) -> int:
        cells = self.table.row_count * len(self.model.columns) * (1 + self.options.draws / DRAWS_THAT_COST_A_FILL)
        needed = -int(-cells // MOST_PART_CELLS)
        equal_for_all = -(-needed // workers) * workers
        return min(MOST_PARTS, max(needed, min(equal_for_all, int(cells // FEWEST_PART_CELLS))))

    def cut(self, workers: int, folder: Path) -> list[Part]:
        """Gives no parts where one would do."""
        if (count := self._part_count(workers)) < 2:
            return []
        if not self.model.structure:
            parts = [Part(*run) for run in _runs(self.table.stored_chunk_count, count)]
            return parts if len(parts) > 1 else []
        filling = Filling(self.model, self.table, self.options, self.report, folder)
        assert filling.pieces
        piece_count, pieces = filling.pieces.sort(filling.request.columns)
        if piece_count < 2:
            return []
        parts = []
        for start, stop in _runs(piece_count, count):
            with writing_arrays(path := folder / f"pieces-{start}") as arrays:
                arrays.index["pieces"] = [piece.save(arrays) for piece in islice(pieces, stop - start)]
            parts.append(Part(start, stop, path))
        return parts

    def fill(self, part: Part, target: Path) -> None:
        if part.pieces:
            self._fill_pieces(part.pieces, target)
        else:
            self._fill_chunks(part.start, part.stop, target)

    def _fill_pieces(self, source: Path, target: Path) -> None:
        filling, filled = Filling(self.model, self.table, self.options), []
        with reading_arrays(source) as pieces, writing_arrays(target) as arrays:
            for entry in (entries := pieces.index["pieces"]):
                piece = PieceRows.load(pieces, entry)
                filled.append(filling.fill_piece(piece, intervals=self.changes is not None).save(arrays))
                self.report(len(filled) / len(entries))
            arrays.index["pieces"] = filled

    def _fill_chunks(self, start: int, stop: int, target: Path) -> None:
        def chunks() -> Iterator[Table]:
            for number in range(start, stop):
                yield from chunks_to_fill(self.model, self.table.stored_chunk(number), self.options)
                self.report((number + 1 - start) / (stop - start))

        review, log = Review(), self._log()
        filling = Filling(self.model, self.table, self.options)
        with writing_arrays(target) as arrays:
            for _ in BulkFill(self.model, self.table, self.options, filling, log, review).fill(chunks(), Spool(arrays)):
                pass
            arrays.index |= {"warnings": filling.request.warnings.save(arrays), "review": review.save()}

    def _log(self) -> ChangeLog | None:
        return self.changes and ChangeLog(self.changes, self.table, self.options.row_offset)

    def join(self, parts: list[Path], target: Path, review: Review) -> Written:
        """Takes the files that `fill` wrote, in the parts' order."""
        model, table, options = self.model, self.table, self.options
        if model.structure:
            return fill_into(model, table, target, options, self.report, self.changes, review, _filled_pieces(parts))
        filling, log = Filling(model, table, options), self._log()
        for path in parts:
            with reading_arrays(path) as arrays:
                filling.request.warnings.merge(arrays, arrays.index["warnings"])
                review.merge(arrays.index["review"])

        def filled() -> Iterator[tuple[Table, SpooledChunk]]:
            spooled = (chunk for spool in _spools(parts) for chunk in spool.chunks())
            return zip(chunks_to_fill(model, table, options), spooled, strict=True)

        with target.open("wb") as sink:
            written = BulkFill(model, table, options, filling).write(filled, sink, self.report)
        if log:
            log.write(batch for spool in _spools(parts) for batch in spool.changes())
        return written
