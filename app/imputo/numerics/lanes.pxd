cdef extern from "imputo/numerics/lanes.h" nogil:
    enum:
        LANES
    ctypedef double Lanes[LANES]
    double within(double value, double low, double high)


cdef inline Lanes *aligned(double *room) noexcept nogil:
    """Skips less than LANES numbers, so that no vector straddles two of the cache's lines."""
    return <Lanes *>((<size_t>room + 63) & ~<size_t>63)
