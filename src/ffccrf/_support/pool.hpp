// The threads behind every Team. Only threads.pyx includes this, so that there is one pool.
//
// OpenMP would do the same job, but Apple's compiler comes without a runtime for it, and a copy in
// the wheel can crash beside scikit-learn's or PyTorch's.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "ffccrf/_support/team.hpp"

namespace ffccrf {

struct Loop {
    std::size_t n_tasks;
    Task task;
    void* context;
    std::atomic<std::size_t> next{0};

    void work(int lane) {
        for (std::size_t index; (index = next++) < n_tasks;) task(context, index, lane);
    }
};

class Worker {
  public:
    Worker* next = nullptr;  // In the pool's list of idle workers, or in a loop's own list.

    Worker() { std::thread(&Worker::serve, this).detach(); }

    void invite(Loop& loop, int lane) {
        loop_ = &loop;
        lane_ = lane;
        announce(INVITED);
    }

    // Return once the worker is out of the loop. One that has not woken yet is not waited for.
    void dismiss() {
        if (answer_invitation(IDLE)) return;
        while (state_ != IDLE) await(IDLE);
    }

  private:
    enum State { IDLE, INVITED, WORKING };

    // Loops come in quick succession, and waking a sleeping thread takes longer than many of them.
    static constexpr std::chrono::microseconds STAY_AWAKE{500};

    void serve() {
        for (;;) {
            await(INVITED);
            if (!answer_invitation(WORKING)) continue;
            loop_->work(lane_);
            announce(IDLE);
        }
    }

    bool answer_invitation(State answer) {
        State invited = INVITED;
        return state_.compare_exchange_strong(invited, answer);
    }

    void announce(State state) {
        const std::lock_guard<std::mutex> lock(mutex_);
        state_ = state;
        ++n_announcements_;
        changed_.notify_all();
    }

    // Wait for `state`, or for any announcement once asleep.
    void await(State state) {
        const auto bedtime = std::chrono::steady_clock::now() + STAY_AWAKE;
        while (std::chrono::steady_clock::now() < bedtime) {
            if (state_ == state) return;
            std::this_thread::yield();
        }
        std::unique_lock<std::mutex> lock(mutex_);
        // An invitation may be withdrawn before the worker wakes. It then stays awake for the next.
        const unsigned seen = n_announcements_;
        changed_.wait(lock, [&] { return state_ == state || n_announcements_ != seen; });
    }

    std::atomic<State> state_{IDLE};
    Loop* loop_ = nullptr;
    int lane_ = 0;
    unsigned n_announcements_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
};

// Workers are lent to one loop at a time, so several Python threads may run loops at once.
class Pool {
  public:
    // Return null if the system has no more threads or memory to give.
    Worker* borrow() noexcept {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (idle_) return std::exchange(idle_, idle_->next);
        try {
            return new Worker;
        } catch (const std::exception&) {
            return nullptr;
        }
    }

    void give_back(Worker* worker) {
        const std::lock_guard<std::mutex> lock(mutex_);
        worker->next = std::exchange(idle_, worker);
    }

  private:
    std::mutex mutex_;
    Worker* idle_ = nullptr;
};

// Never destroyed, since a daemon thread may still be in a loop when the process ends.
inline Pool* pool = new Pool;

// A forked child has none of its parent's threads, and must not touch their locks.
inline void abandon_pool() { pool = nullptr; }

inline void share_out(int n_threads, std::size_t n_tasks, Task task, void* context) {
    Loop loop{n_tasks, task, context};
    Worker* helpers = nullptr;
    for (int lane = 1; pool && lane < n_threads; ++lane) {
        Worker* worker = pool->borrow();
        if (!worker) break;
        worker->next = std::exchange(helpers, worker);
        worker->invite(loop, lane);
    }
    loop.work(0);
    while (helpers) {
        helpers->dismiss();
        pool->give_back(std::exchange(helpers, helpers->next));
    }
}

}  // namespace ffccrf
