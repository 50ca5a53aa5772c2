// Freed blocks of memory that are kept for reuse.
//
// Windows hands each large block back to the system when it is freed, and the next one is faulted
// in page by page. That can take longer than the work that is then done on it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

namespace ffccrf {

class SpareBlocks {
  public:
    using Release = void (*)(void* block, std::size_t size);

    constexpr SpareBlocks(std::size_t max_bytes, Release release)
        : max_bytes_(max_bytes), release_(release) {}

    // Return how much to allocate for `size` bytes, so that like sizes can share a block.
    std::size_t rounded(std::size_t size) const {
        if (!is_kept(size)) return size;
        std::size_t step = 1;
        while (size / step >= 2 * SIZES_PER_DOUBLING) step *= 2;
        return (size + step - 1) / step * step;
    }

    // Return a block for `size` bytes, or null if there is none.
    void* take(std::size_t size) {
        if (!is_kept(size) || busy_.exchange(true)) return nullptr;
        size = rounded(size);
        int end = n_blocks_;
        while (end && blocks_[end - 1].size != size) --end;
        void* found = end ? remove(end - 1) : nullptr;
        busy_ = false;
        return found;
    }

    // Keep or release a block of rounded(size) bytes. The oldest blocks make room for it.
    void give(void* block, std::size_t size) {
        if (!block || !is_kept(size) || busy_.exchange(true)) return release_(block, size);
        size = rounded(size);
        while (n_blocks_ == MAX_BLOCKS || n_bytes_ + size > max_bytes_) {
            const std::size_t oldest = blocks_[0].size;
            release_(remove(0), oldest);
        }
        blocks_[n_blocks_++] = {block, size};
        n_bytes_ += size;
        busy_ = false;
    }

    std::size_t n_bytes() const { return n_bytes_; }

  private:
    static constexpr std::size_t MIN_BYTES = 64 << 10, SIZES_PER_DOUBLING = 8;
    static constexpr int MAX_BLOCKS = 256;

    struct Block {
        void* data;
        std::size_t size;
    };

    bool is_kept(std::size_t size) const { return size >= MIN_BYTES && size <= max_bytes_ / 2; }

    void* remove(int index) {
        void* data = blocks_[index].data;
        n_bytes_ -= blocks_[index].size;
        std::copy(blocks_ + index + 1, blocks_ + n_blocks_--, blocks_ + index);
        return data;
    }

    const std::size_t max_bytes_;
    const Release release_;
    // A thread that finds this set goes to the system instead, so none ever waits.
    std::atomic<bool> busy_{false};
    Block blocks_[MAX_BLOCKS] = {};
    int n_blocks_ = 0;
    std::size_t n_bytes_ = 0;
};

}  // namespace ffccrf
