"""Interval arithmetic (Moore 1966): a span is the lowest and the highest value that a quantity can have, in each row.

Spans are finite, so that no product of zero and infinity arises. An unbounded cell reaches `UNBOUNDED`, and a result
that no cell can have reaches `BEYOND`.
"""

from typing import Any

import numpy as np

UNBOUNDED, BEYOND = 1e120, 1e150
NEARLY_ZERO = 1 / BEYOND

# Each end is an array with one number for each row, or one number for all.
Span = tuple[Any, Any]


def finite(values: Any) -> Any:
    return np.minimum(np.maximum(values, -BEYOND), BEYOND)


def scaled(span: Span, factor: float) -> Span:
    low, high = span if factor >= 0 else span[::-1]
    return (low, high) if factor == 1 else (finite(low * factor), finite(high * factor))


def _hull(first: Any, second: Any, third: Any, fourth: Any) -> Span:
    low = np.minimum(np.minimum(first, second), np.minimum(third, fourth))
    return finite(low), finite(np.maximum(np.maximum(first, second), np.maximum(third, fourth)))


def product(left: Span, right: Span) -> Span:
    return _hull(left[0] * right[0], left[0] * right[1], left[1] * right[0], left[1] * right[1])


def holds_zero(span: Span) -> Any:
    return (span[0] <= 0) & (span[1] >= 0)


def quotient(top: Span, bottom: Span) -> Span:
    """All x with x * bottom = top. Zero by zero is therefore anything."""
    low = np.where(bottom[0] >= 0, np.maximum(bottom[0], NEARLY_ZERO), np.minimum(bottom[0], -NEARLY_ZERO))
    high = np.where(bottom[1] > 0, np.maximum(bottom[1], NEARLY_ZERO), np.minimum(bottom[1], -NEARLY_ZERO))
    least, most = _hull(top[0] / low, top[0] / high, top[1] / low, top[1] / high)
    is_anything = ((bottom[0] < 0) & (bottom[1] > 0)) | (holds_zero(top) & holds_zero(bottom))
    return np.where(is_anything, -BEYOND, least), np.where(is_anything, BEYOND, most)
