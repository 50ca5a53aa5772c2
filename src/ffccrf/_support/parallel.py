"""Loops over folds and groups: through joblib, with a progress bar on request."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, TypeVar

from joblib import effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    ThreadingBackend,
    get_active_backend,
)
from sklearn.utils.parallel import Parallel, delayed

from ffccrf._support.thread_limits import call_within, current_limits

T = TypeVar("T")


@dataclass(frozen=True)
class Runner:
    """The user's `n_jobs` and `verbose`."""

    n_jobs: int | None = 1
    verbose: int = 0

    def is_parallel(self, n_tasks: int) -> bool:
        return n_tasks > 1 and effective_n_jobs(self.n_jobs) > 1

    def progress(self, items: Iterable[T], title: str | None, total: int | None) -> Iterable[T]:
        if not self.verbose or title is None:
            return items
        # In a notebook without widgets the import warns, and then falls back to text.
        with warnings.catch_warnings(action="ignore"):
            from tqdm.auto import tqdm
        return tqdm(iter(items), desc=title, total=total)

    def map(
        self,
        function: Callable[..., T],
        tasks: Iterable[tuple[Any, ...]],
        n_tasks: int,
        title: str | None = None,
    ) -> list[T]:
        """Call `function` on each tuple of arguments; `tasks` is consumed as workers free up."""
        tasks = self.progress(tasks, title, n_tasks)
        if self.is_parallel(n_tasks) and _maps_memory():
            sealed = ((_by_value(partial(function, *task)),) for task in tasks)
            return self._run(call, sealed, n_tasks)
        return self._run(function, tasks, n_tasks)

    def map_in_threads(
        self,
        function: Callable[..., T],
        tasks: Iterable[tuple[Any, ...]],
        n_tasks: int,
        title: str | None = None,
    ) -> list[T]:
        """Do as `map`, but in this process, so that the arguments keep what is cached on them.

        The filters release the GIL, so threads lose little, and nothing is sent or built twice.
        """
        tasks = self.progress(tasks, title, n_tasks)
        return self._run(function, tasks, n_tasks, require="sharedmem")

    def _run(
        self,
        function: Callable[..., T],
        tasks: Iterable[tuple[Any, ...]],
        n_tasks: int,
        require: str | None = None,
    ) -> list[T]:
        if not self.is_parallel(n_tasks):
            return [function(*task) for task in tasks]
        # Tasks are few and large: batching them would leave workers idle.
        parallel = Parallel(n_jobs=self.n_jobs, batch_size=1, require=require)
        # The workers of a cluster keep their own limits, which suit their own machines.
        limits = current_limits() if require or _runs_on_this_machine() else {}
        return parallel(delayed(call_within)(limits, function, *task) for task in tasks)


def _runs_on_this_machine() -> bool:
    return _maps_memory() or isinstance(get_active_backend()[0], ThreadingBackend)


def _maps_memory() -> bool:
    return isinstance(get_active_backend()[0], LokyBackend | MultiprocessingBackend)


def _by_value(task: Callable[[], T]) -> Callable[[], T]:
    """Hide a task's arrays from joblib's processes.

    They reopen the file behind a view of a memory map, and read wrong numbers from it if the view
    is transposed or reversed, as in any data frame, or if the map was changed in memory alone.
    """
    return wrap_non_picklable_objects(task, keep_wrapper=False)
