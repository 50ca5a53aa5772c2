// Parallel loops. Cython code gets a Team from `team_of` in threads.pxd, and passes it down.
#pragma once

#include <algorithm>
#include <cstddef>

namespace ffccrf {

// A lane is a number below the team's size that no two tasks hold at once: it picks a task's
// scratch memory. Which tasks share a lane changes from run to run. A task must not throw.
using Task = void (*)(void* context, std::size_t task, int lane);

struct Team {
    int size;
    // Every extension module reaches the one pool of threads through this.
    void (*share_out)(int n_threads, std::size_t n_tasks, Task, void* context);

    Team at_most(std::size_t n_threads) const {
        return {static_cast<int>(std::clamp<std::size_t>(n_threads, 1, size)), share_out};
    }

    // Do tasks 0 to n_tasks - 1, each on the next thread that is free, and wait for them all.
    void run(std::size_t n_tasks, Task task, void* context) const {
        share_out(at_most(n_tasks).size, n_tasks, task, context);
    }

    // Call work(task, lane) for each task.
    template <class Work>
    void for_each(std::size_t n_tasks, Work work) const {
        const Task call = [](void* context, std::size_t task, int lane) {
            (*static_cast<Work*>(context))(task, lane);
        };
        run(n_tasks, call, &work);
    }

    // Cut 0 to n_items into one range for each thread, and call work(start, stop, lane) on each.
    template <class Work>
    void for_each_range(std::size_t n_items, Work work) const {
        const std::size_t n_ranges = std::min<std::size_t>(size, n_items);
        for_each(n_ranges, [&](std::size_t range, int lane) {
            work(n_items * range / n_ranges, n_items * (range + 1) / n_ranges, lane);
        });
    }
};

}  // namespace ffccrf
