// The memory that native code allocates for itself.
#pragma once

#include "spare_blocks.hpp"
#include "support.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ffccrf {

#ifdef _WIN32
constexpr size_t SPARE_BUFFER_BYTES = 32 << 20;
#else
constexpr size_t SPARE_BUFFER_BYTES = 0;
#endif

inline void free_buffer(void* block, size_t) { std::free(block); }

inline SpareBlocks spare_buffers{SPARE_BUFFER_BYTES, free_buffer};

// An array that reports a failed allocation, since no exception may leave a thread's task.
template <class T>
class Buffer {
  public:
    Buffer() = default;
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { spare_buffers.give(allocation_, allocated_); }

    // Make room for `size` items and keep the first `kept`. On failure nothing changes.
    bool resize(size_t size, size_t kept = 0) {
        constexpr size_t HUGE_PAGE = size_t{2} << 20;
        if (size > (SIZE_MAX - 2 * HUGE_PAGE) / sizeof(T)) return false;
        // Faulting in small pages costs more than the work that is then done on them.
        const size_t alignment = size * sizeof(T) >= HUGE_PAGE / 2 ? HUGE_PAGE : 1;
        const size_t bytes = (size * sizeof(T) + alignment - 1) / alignment * alignment;
        const size_t allocated = spare_buffers.rounded(bytes + alignment - 1);
        char* allocation = static_cast<char*>(spare_buffers.take(allocated));
        if (!allocation) allocation = static_cast<char*>(std::malloc(allocated));
        if (!allocation) return false;
        char* start = allocation + (0 - reinterpret_cast<std::uintptr_t>(allocation)) % alignment;
#ifdef MADV_HUGEPAGE
        if (alignment == HUGE_PAGE) madvise(start, bytes, MADV_HUGEPAGE);
#endif
        if (kept) std::memcpy(start, data_, kept * sizeof(T));
        spare_buffers.give(allocation_, allocated_);
        allocation_ = allocation;
        allocated_ = allocated;
        data_ = reinterpret_cast<T*>(start);
        return true;
    }

    T* data() const { return data_; }
    T& operator[](size_t index) const { return data_[index]; }

  private:
    void* allocation_ = nullptr;
    size_t allocated_ = 0;
    T* data_ = nullptr;
};

}  // namespace ffccrf
