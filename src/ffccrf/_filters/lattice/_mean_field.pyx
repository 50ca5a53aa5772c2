"""Mean-field steps through several lattices over the same rows."""

from cpython.buffer cimport PyBUF_WRITABLE
from libcpp.vector cimport vector

from ffccrf._filters.lattice._native cimport BLOCK, Shard, address
from ffccrf._filters.lattice._passes cimport (
    Pass,
    Planes,
    Signal,
    view_alike,
    view_row_factors,
    view_signal,
)
from ffccrf._filters.lattice._plan cimport Handovers, Plan
from ffccrf._support.threads cimport Team, team_of

from bisect import bisect_right

import numpy as np

from ffccrf._filters.lattice.storage import CACHE_LINE, aligned_empty


cdef extern from "sweep.hpp" namespace "ffccrf" nogil:
    enum:
        MAX_CHANNELS
        MAX_TERMS

    cdef cppclass Term:
        const Shard* shards
        size_t n_shards
        const Handovers* handovers
        double** totals
        void** splatted
        Planes blurred
        char* copies
        size_t copy_bytes
        Signal sent, received
        const double* self_weights
        double weight
        const void* compatibility

    cdef cppclass Sweep:
        Signal logits
        const void* beliefs
        void* out
        const Term* terms
        size_t n_terms
        bint slices, normalizes, splats

    void sweep_rows(Team, const Sweep&, const size_t* cuts, size_t n_parts)


def shared_cuts(list plans, size_t n_classes):
    """Return the rows where all the plans end a shard, or None if one sweep cannot serve them."""
    cdef Plan plan, first = plans[0]
    if not 2 <= n_classes <= MAX_CHANNELS or len(plans) > MAX_TERMS:
        return None
    ends = []
    for plan in plans:
        if plan.n_points != first.n_points:
            return None
        ends.append({0, *[shard.stop for shard in plan.shards]})
    cuts = sorted(set.intersection(*ends))
    # Lattices that were built on different numbers of threads have their blocks out of step.
    if any([(end - cuts[bisect_right(cuts, end) - 1]) % BLOCK for end in set.union(*ends)]):
        return None
    return cuts


cdef Term view_term(Pass stages, messages, Signal& logits, int n_threads, list kept) except *:
    """Return pointers for a sweep. The arrays that it makes for them are added to `kept`."""
    cdef Plan plan = stages.plan
    cdef Term term
    term.shards, term.n_shards = plan.shards.data(), plan.shards.size()
    term.handovers = NULL
    if not logits.is_double:
        term.handovers = plan.handovers.data()
    term.totals = stages.space.totals.data()
    term.splatted = &stages.space.falling
    term.copies = NULL
    term.copy_bytes = 0
    if term.n_shards > 1:
        term.splatted = stages.space.local.data()
        n_bytes = (max([shard.n_vertices for shard in plan.shards]) + 1) * logits.layout().bytes()
        term.copy_bytes = (n_bytes // CACHE_LINE + 1) * CACHE_LINE
        kept.append(aligned_empty((n_threads, term.copy_bytes), np.uint8))
        term.copies = <char*>address(kept[len(kept) - 1])
    term.sent = logits
    term.sent.scale = view_row_factors(messages.scale, plan.n_points)
    term.received = term.sent
    term.received.factor *= messages.weight * plan.gain / 2
    term.self_weights = view_row_factors(messages.self_weights, plan.n_points)
    term.weight = messages.weight
    term.compatibility = NULL
    if messages.compatibility is not None:
        dtype = np.float64 if logits.is_double else np.float32
        table = np.zeros((logits.stride, logits.layout().width), dtype)
        table[:, :logits.stride] = messages.compatibility
        kept.append(table)
        term.compatibility = address(table)
    return term


def take_steps(list plans, list messages, beliefs, logits, out, int n_steps, bint normalize):
    """Do what `Filter.take_steps` describes."""
    cdef Plan plan = plans[0]
    cdef Sweep sweep
    sweep.logits = view_signal(logits, plan.n_points, 0)
    found = shared_cuts(plans, sweep.logits.stride)
    if found is None:
        return False
    cdef void* target = view_alike(out, sweep.logits, plan.n_points, PyBUF_WRITABLE).data
    cdef Signal start = sweep.logits
    if beliefs is not None:
        start = view_alike(beliefs, sweep.logits, plan.n_points, 0)

    cdef vector[size_t] cuts = found
    cdef Team team = team_of(plan.thread_count()).at_most(cuts.size() - 1)
    cdef list kept = [], passes = [
        Pass(each, start.is_double, start.layout().bytes()) for each in plans
    ]
    cdef vector[Term] terms
    cdef Pass stages
    for stages, each in zip(passes, messages):
        terms.push_back(view_term(stages, each, sweep.logits, team.size, kept))
    sweep.terms, sweep.n_terms, sweep.beliefs = terms.data(), terms.size(), start.data
    cdef bint stores_beliefs = any([each.self_weights is not None for each in messages])

    cdef int step
    cdef size_t index
    cdef bint has_start = beliefs is not None
    # Without beliefs to start from, a sweep that reads no messages makes them.
    for step in range(has_start, n_steps + 1):
        for index in range(terms.size() if step else 0):
            stages = passes[index]
            with nogil:
                if step == 1 and has_start:
                    start.scale = terms[index].sent.scale
                    stages.splat(start)
                else:
                    stages.gather(start.layout(), False)
                stages.blur()
            terms[index].blurred = stages.sums
        sweep.slices, sweep.splats = step > 0, step < n_steps
        sweep.normalizes = normalize or sweep.splats
        sweep.out = target if stores_beliefs or not sweep.splats else NULL
        with nogil:
            sweep_rows(team, sweep, cuts.data(), cuts.size() - 1)
        sweep.beliefs = target
    for stages in passes:
        stages.finish()
    return True
