// Several callers run many short loops at once, for ThreadSanitizer to watch. Each loop must do
// each task once, and no two tasks may hold a lane or a spare block together.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "ffccrf/_support/pool.hpp"
#include "ffccrf/_support/spare_blocks.hpp"

static ffccrf::SpareBlocks spare{1 << 19, [](void* block, std::size_t) { std::free(block); }};

static void use_block(std::size_t size) {
    void* block = spare.take(size);
    if (!block) block = std::malloc(spare.rounded(size));
    static_cast<volatile char*>(block)[0] = 1;
    spare.give(block, size);
}

static void run_loops(int caller) {
    for (int round = 0; round < 600; ++round) {
        const ffccrf::Team team{1 + (round + caller) % 5, ffccrf::share_out};
        std::vector<int> visits(round % 11), by_lane(team.size);
        team.for_each(visits.size(), [&](std::size_t task, int lane) {
            ++visits[task];
            ++by_lane.at(lane);
            use_block((task + 1) << 15);
            // The pause lets the workers in, and at times outlasts their patience.
            if (round % 3 == 0) std::this_thread::sleep_for(std::chrono::microseconds(2 * round));
        });
        const int n_tasks = static_cast<int>(visits.size());
        if (std::count(visits.begin(), visits.end(), 1) != n_tasks ||
            std::accumulate(by_lane.begin(), by_lane.end(), 0) != n_tasks) {
            std::puts("A task was lost or repeated.");
            std::_Exit(1);
        }
    }
}

int main() {
    std::vector<std::thread> callers;
    for (int caller = 0; caller < 3; ++caller) callers.emplace_back(run_loops, caller);
    for (auto& caller : callers) caller.join();
}
