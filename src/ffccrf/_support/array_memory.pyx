"""An allocator for NumPy's arrays (NEP 49) that reuses freed blocks. See spare_blocks.hpp."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport uint8_t
from libc.string cimport memset, strcpy

import sys
from contextlib import contextmanager
from importlib import import_module

import numpy as np


cdef extern from "spare_blocks.hpp" namespace "ffccrf" nogil:
    cdef cppclass SpareBlocks:
        SpareBlocks(size_t max_bytes, void (*release)(void*, size_t) noexcept nogil)
        size_t rounded(size_t size)
        void* take(size_t size)
        void give(void* block, size_t size)
        size_t n_bytes()

MAX_SPARE_BYTES = 128 * 2**20

# This struct and these places in NumPy's table of C functions belong to its stable ABI. Naming them
# here spares the build NumPy's headers.
cdef struct Handler:
    char[127] name
    uint8_t version
    void* context
    void* (*malloc)(void* context, size_t size) noexcept nogil
    void* (*calloc)(void* context, size_t count, size_t size) noexcept nogil
    void* (*realloc)(void* context, void* block, size_t size) noexcept nogil
    void (*free)(void* context, void* block, size_t size) noexcept nogil

cdef enum:
    SET_HANDLER = 304
    DEFAULT_HANDLER = 306

ctypedef object (*SetHandler)(object)

_core = "core" if np.__version__.startswith("1.") else "_core"
cdef void** numpy_api = <void**>PyCapsule_GetPointer(
    import_module(f"numpy.{_core}._multiarray_umath")._ARRAY_API, NULL
)
cdef Handler* usual = <Handler*>PyCapsule_GetPointer(
    <object>(<void**>numpy_api[DEFAULT_HANDLER])[0], "mem_handler"
)


cdef void release(void* block, size_t size) noexcept nogil:
    usual.free(usual.context, block, size)


# Never destroyed, since arrays may outlive this module.
cdef SpareBlocks* spare = new SpareBlocks(MAX_SPARE_BYTES, release)


cdef void* allocate(void* context, size_t size) noexcept nogil:
    cdef void* block = spare.take(size)
    return block if block else usual.malloc(context, spare.rounded(size))


cdef void* allocate_zeros(void* context, size_t count, size_t size) noexcept nogil:
    # NumPy has checked that the product does not overflow.
    cdef void* block = spare.take(count * size)
    if block:
        return memset(block, 0, count * size)
    return usual.calloc(context, spare.rounded(count * size), 1)


cdef void* reallocate(void* context, void* block, size_t size) noexcept nogil:
    return usual.realloc(context, block, spare.rounded(size))


cdef void give_back(void* context, void* block, size_t size) noexcept nogil:
    spare.give(block, size)


cdef Handler reusing = usual[0]
strcpy(reusing.name, "ffccrf")
reusing.version = 1
reusing.malloc, reusing.calloc = allocate, allocate_zeros
reusing.realloc, reusing.free = reallocate, give_back
cdef object capsule = PyCapsule_New(&reusing, "mem_handler", NULL)


@contextmanager
def reusing_blocks():
    """Use the allocator for the arrays that this thread makes in the block."""
    previous = (<SetHandler>numpy_api[SET_HANDLER])(capsule)
    try:
        yield
    finally:
        (<SetHandler>numpy_api[SET_HANDLER])(previous)


def spare_bytes():
    """Return the size of the freed blocks that are being kept."""
    return spare.n_bytes()


def reuses_memory(function):
    """Decorate a function that makes many large arrays. Only Windows needs the help."""
    return reusing_blocks()(function) if sys.platform == "win32" else function
