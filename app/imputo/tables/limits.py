"""How large a table may be."""

from imputo.errors import TooLargeError

MOST_ROWS = 100_000_000
MOST_SKIPPED_LINES = 100_000
MOST_COLUMNS = 2000
MOST_CELLS = 2_000_000_000
MOST_REQUEST_CELLS = 20_000_000  # of an answer of /impute, each draw counted
MOST_REQUEST_BYTES = 2**30
MOST_RESULT_CELLS = 5_000_000_000  # of a bulk job
MOST_STATISTICAL_CELLS = 50_000_000  # of a sav or dta answer, which is built in memory
MOST_UNPACKED_BYTES = 4 * 2**30
LONGEST_CELL = 1_000_000
LONGEST_ROW = 16_000_000
DEEPEST_CELL = 32
CHUNK_TEXT = 2**24  # characters, after which a chunk ends with fewer rows
TOO_LONG = f"is longer than {LONGEST_CELL:,} characters, which is the limit. Shorten it, or leave the column out."
_USE_BULK = 'Register the table and start a bulk job ("kind": "impute"), or send it in pieces with row_offset.'


def chunk_rows(columns: int) -> int:
    """How many rows are read, stored and filled at a time."""
    return min(20_000, max(1000, 500_000 // max(1, columns)))


def check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLargeError(f"The table has over {MOST_COLUMNS:,} columns, which is the limit. Leave some out.")
    if rows > MOST_ROWS:
        raise TooLargeError(f"The table has over {MOST_ROWS:,} rows, which is the limit. Send it in parts.")
    if rows * columns > MOST_CELLS:
        raise TooLargeError(f"The table has over {MOST_CELLS:,} cells, which is the limit. Send it in parts.")


def check_request_size(rows: int, columns: int, copies: int = 1) -> None:
    if rows * max(1, columns) * copies > MOST_REQUEST_CELLS:
        raise TooLargeError(
            f"The answer would have over {MOST_REQUEST_CELLS:,} cells with its draws, which is the limit. {_USE_BULK}"
        )


def check_request_bytes(size: int) -> None:
    if size > MOST_REQUEST_BYTES:
        raise TooLargeError(f"The table takes over 1 GiB, which is the limit for one request. {_USE_BULK}")


def check_unpacked(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise TooLargeError(
            f"The file unpacks to over {MOST_UNPACKED_BYTES // 2**30} GiB, which is the limit. Send it in parts."
        )


def check_result_size(rows: int, columns: int, copies: int) -> None:
    if rows * columns * copies > MOST_RESULT_CELLS:
        raise TooLargeError(
            f"The result would have over {MOST_RESULT_CELLS:,} cells, draws included, which is the limit. Ask for "
            "fewer draws, or fill the table in parts."
        )
