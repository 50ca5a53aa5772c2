"""What compiled the native code, and which vector instructions it uses on this processor."""

cdef extern from "support.hpp":
    """
    #if defined(__clang__)
    #define FFCCRF_COMPILER "clang " __clang_version__
    #elif defined(__GNUC__)
    #define FFCCRF_COMPILER "GCC " __VERSION__
    #elif defined(_MSC_VER)
    #define FFCCRF_COMPILER "MSVC " Py_STRINGIFY(_MSC_VER)
    #else
    #define FFCCRF_COMPILER "unknown"
    #endif

    #if defined(__GNUC__) && defined(__SSE2__)
    #define FFCCRF_VECTORS "SSE2"
    #elif defined(__GNUC__) && defined(__ARM_NEON)
    #define FFCCRF_VECTORS "NEON"
    #else
    #define FFCCRF_VECTORS "left to the compiler"
    #endif
    """
    const char* FFCCRF_COMPILER
    const char* FFCCRF_VECTORS
    const bint HAS_AVX2 "ffccrf::HAS_AVX2"

COMPILER = FFCCRF_COMPILER.decode().strip()
VECTOR_INSTRUCTIONS = "AVX2" if HAS_AVX2 else FFCCRF_VECTORS.decode()
