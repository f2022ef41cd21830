cdef class Twin:
    cdef const Py_ssize_t[::1] terms, strongest, lines
    cdef const Py_ssize_t[:, ::1] factors, places
    cdef const double[:, ::1] factor_ranges, edges
    cdef const double[:, :, ::1] ends, slopes
    cdef Py_ssize_t last_term
