"""Visiting batches of groups many times, here or on joblib's workers, without rebuilding them.

joblib cannot send a task to a given worker. So a batch stays in the process that first gets it,
and each later visit calls on all workers to visit what they hold. Only a batch that nobody
answers for is sent again.
"""

import os
import socket
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

from joblib import effective_n_jobs

from ffccrf._support.parallel import Runner

# Few fits are kept, as one that was killed cannot release its own.
_MAX_FITS = 4
# Calls without an answer before a batch counts as lost.
_PATIENCE = 3


class Pool:
    """The batches of one fit. Unless they will be revisited, their filters are not kept."""

    def __init__(self, batches: list[Any], runner: Runner, revisit: bool) -> None:
        self._batches, self._runner, self._revisit = batches, runner, revisit
        self._remote = revisit and runner.is_parallel(len(batches))
        self._token = uuid.uuid4().hex
        self._holders: dict[int, str] = {}
        self._n_visits = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if self._remote and error_type is None:
            self._call_all(_release, self._token)

    def visit(
        self, function: Callable[..., Any], *args: Any, title: str | None = None
    ) -> list[Any]:
        """Return ``function(batch, *args)`` for each batch."""
        batches, results = self._batches, dict[int, Any]()
        if not self._remote:
            # A copy takes its filters with it when the visit ends.
            tasks = ((batch if self._revisit else copy(batch), *args) for batch in batches)
            return self._runner.map(function, tasks, len(batches), title)
        self._n_visits += 1
        silences = 0
        while len(results) < len(self._holders) and silences < _PATIENCE:
            wanted = {i: holder for i, holder in self._holders.items() if i not in results}
            answers = self._call_all(
                _visit_held, self._token, self._n_visits, wanted, function, args
            )
            silences += not any(answers)
            for answer in answers:
                results.update(answer)
        if missed := [index for index in range(len(batches)) if index not in results]:
            sends = ((self._token, index, batches[index], function, args) for index in missed)
            # Counted as all batches, so that even one goes to a worker.
            sent = self._runner.map(_keep_and_visit, sends, len(batches), title)
            for index, (holder, result) in zip(missed, sent, strict=True):
                self._holders[index], results[index] = holder, result
        return [results[index] for index in range(len(batches))]

    def _call_all(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        n_tasks = 2 * effective_n_jobs(self._runner.n_jobs)
        return self._runner.map(function, [args] * n_tasks, n_tasks)


@dataclass
class _Holding:
    """One process's batches of one fit, and the last visit that claimed each."""

    batches: dict[int, Any] = field(default_factory=dict)
    claims: dict[int, int] = field(default_factory=dict)


_holdings: OrderedDict[str, _Holding] = OrderedDict()
_lock = threading.Lock()


def _this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _keep_and_visit(
    token: str, index: int, batch: Any, function: Callable[..., Any], args: tuple[Any, ...]
) -> tuple[str, Any]:
    with _lock:
        _holdings.setdefault(token, _Holding()).batches[index] = batch
        _holdings.move_to_end(token)
        if len(_holdings) > _MAX_FITS:
            _holdings.popitem(last=False)
    return _this_process(), function(batch, *args)


def _visit_held(
    token: str,
    visit: int,
    wanted: dict[int, str],
    function: Callable[..., Any],
    args: tuple[Any, ...],
) -> dict[int, Any]:
    holding, here, results = _holdings.get(token, _Holding()), _this_process(), {}
    for index, holder in wanted.items():
        # A worker's threads share its batches out between them.
        with _lock:
            if holder != here or index not in holding.batches or holding.claims.get(index) == visit:
                continue
            holding.claims[index] = visit
        results[index] = function(holding.batches[index], *args)
    return results


def _release(token: str) -> None:
    with _lock:
        _holdings.pop(token, None)
