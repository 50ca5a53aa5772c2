// The loops of _vector_ops.pyx.
#pragma once

#include "ffccrf/_support/team.hpp"

namespace ffccrf::linalg {

using std::size_t;

// Sums are taken block by block, so that they do not depend on the number of threads.
constexpr size_t BLOCK = 4096;

// Write the sum of term(i) over each of the n / BLOCK + 1 blocks.
template <class Term>
void sum_blocks(Team team, size_t n, double* sums, Term term) {
    team.for_each_range(n / BLOCK + 1, [=](size_t first, size_t last, int) {
        const Term own = term;  // A local copy, which no store can be taken to change.
        for (size_t block = first; block < last; ++block) {
            const size_t stop = std::min(n, (block + 1) * BLOCK);
            double total = 0;
            for (size_t i = block * BLOCK; i < stop; ++i) total += own(i);
            sums[block] = total;
        }
    });
}

template <class Step>
void for_each_item(Team team, size_t n, Step step) {
    team.for_each_range(n, [=](size_t start, size_t stop, int) {
        const Step own = step;
        for (size_t i = start; i < stop; ++i) own(i);
    });
}

inline void dot(Team team, size_t n, const double* a, const double* b, double* sums) {
    sum_blocks(team, n, sums, [=](size_t i) { return a[i] * b[i]; });
}

inline void advance(Team team, size_t n, double* x, double* residual, const double* direction,
                    const double* image, const double* diagonal, double step, double* sums) {
    sum_blocks(team, n, sums, [=](size_t i) {
        x[i] += step * direction[i];
        const double r = residual[i] -= step * image[i];
        return r * r / diagonal[i];
    });
}

inline void turn(Team team, size_t n, double* direction, double* image, const double* residual,
                 const double* diagonal, const double* stiffness, const double* correction,
                 double keep) {
    for_each_item(team, n, [=](size_t i) {
        double p = keep * direction[i] + residual[i] / diagonal[i];
        if (correction) p += correction[i];
        direction[i] = p;
        image[i] = stiffness[i] * p;
    });
}

inline void chebyshev_step(Team team, size_t n, double* following, const double* current,
                           const double* previous, double* total, double shift, double stretch,
                           double coefficient) {
    for_each_item(team, n, [=](size_t i) {
        double term = shift * current[i] + stretch * following[i];
        if (previous) term = 2 * term - previous[i];
        following[i] = term;
        total[i] += coefficient * term;
    });
}

}  // namespace ffccrf::linalg
