cdef extern from "ffccrf/_support/team.hpp" namespace "ffccrf" nogil:
    ctypedef void (*Task)(void* context, size_t task, int lane) noexcept nogil

    cdef cppclass Team:
        int size
        Team at_most(size_t n_threads)
        void run(size_t n_tasks, Task task, void* context)


cdef Team team_of(int n_threads) noexcept nogil
