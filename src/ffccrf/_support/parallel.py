"""Loops over folds and groups: through joblib, with a progress bar on request."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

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
        if not self.is_parallel(n_tasks):
            return [function(*task) for task in tasks]
        # Tasks are few and large: batching them would leave workers idle.
        parallel = Parallel(n_jobs=self.n_jobs, batch_size=1)
        return parallel(delayed(function)(*task) for task in tasks)
