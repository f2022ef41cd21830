"""A calibrated model for one row at a time, compiled.

On a few rows, starting NumPy's operations takes far longer than their arithmetic. Each class here does what the array
code that it names does, and the tests hold both to one answer.
"""

from importlib.util import find_spec

IS_COMPILED = all(find_spec(f"{__name__}.{name}") for name in ("categories", "kernel", "mixtures", "numbers", "trees"))
