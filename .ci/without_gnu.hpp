// Included before each source, this makes GCC compile the branches that MSVC takes.
// The system's headers must still see the real compiler, so they come first.
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <bits/stdc++.h>
#include <sys/mman.h>

#undef __GNUC__
#undef __SSE2__
