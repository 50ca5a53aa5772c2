// std::bit_cast, which came after C++17.
#pragma once

#include "ffccrf/_support/support.hpp"

namespace ffccrf {

template <class To, class From>
FFCCRF_INLINE To bit_cast(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace ffccrf
