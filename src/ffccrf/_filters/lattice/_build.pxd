from ffccrf._filters.lattice._native cimport Cloud, Frame, VertexTable


cdef class Columns:
    cdef Cloud cloud
    cdef list arrays


cdef class Vertices:
    cdef VertexTable table


cdef Frame view_frame(frame) except *
