# cython: cdivision=True, infer_types=True, wraparound=False
"""The twin of `TrainingRange.excess`. It is quicker for any number of rows."""

import numpy as np

from imputo.calibration import seen_ranges

cdef double MOST_EXCESS = seen_ranges.MOST_EXCESS


cdef class Twin:
    cdef const double[:] low, high, deviation

    def __init__(self, seen):
        self.low, self.high, self.deviation = np.array([seen.low, seen.high, seen.deviation], float)

    def excess(self, const double[:, :] values):
        found = np.zeros((values.shape[0], values.shape[1]))
        cdef double[:, ::1] excess = found
        cdef Py_ssize_t row, column
        cdef double distance
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                distance = max(self.low[column] - values[row, column], values[row, column] - self.high[column])
                if distance > 0:  # which a gap's is not
                    excess[row, column] = min(distance / self.deviation[column], MOST_EXCESS)
        return found
