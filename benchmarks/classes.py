"""FFCCRFClassifier on three data sets, on fields with known weights, and on growing tables.

The parts are: indian_pines, eberg_soil and forested, beside a forest and a linear model; plain, on
tables with no structure; recovery, of known weights; and scaling.
"""

import time
import tracemalloc
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _common import argument_parser, dataset_path, hardware, picture_path, print_table
from _gibbs_fields import grid_adjacency, ising_fields, potts_fields
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ffccrf import FFCCRFClassifier, GaussianKernel, GraphKernel, ProbabilityColumns

PARTS = ("indian_pines", "eberg_soil", "forested", "plain", "recovery", "scaling")
TABLES = {"eberg_soil": ("soil", ["x", "y"]), "forested": ("forested", ["lon", "lat"])}


class Task(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray
    position: list[str]
    # Whether the classifier is told which columns are the position.
    is_told: bool = False


def pines_task(data, seed: int, few: bool) -> Task:
    scene, rng = np.load(dataset_path(data, "indian_pines")), np.random.default_rng(seed)
    y = scene["labels"].ravel().astype(int)
    bands = pd.DataFrame(scene["cube"].reshape(len(y), -1).astype(float)).add_prefix("band_")
    places = pd.DataFrame(
        np.indices(scene["labels"].shape).reshape(2, -1).T, columns=["row", "col"]
    )
    pixels = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y[y > 0])]
    train = np.concatenate([p[: 10 if few else max(3, round(0.05 * len(p)))] for p in pixels])
    test = np.setdiff1d(np.flatnonzero(y), train)
    return Task(pd.concat([bands, places], axis=1), y, train, test, ["row", "col"], True)


def table_task(data, name: str, seed: int) -> Task:
    (target, position), X = TABLES[name], pd.read_csv(dataset_path(data, name))
    X = X.drop(columns="county", errors="ignore")
    y, order = X.pop(target).to_numpy(), np.random.default_rng(seed).permutation(len(X))
    return Task(X, y, *np.split(order, [int(0.7 * len(X))]), position)


def forest_and_logistic(features: np.ndarray, task: Task, seed: int) -> np.ndarray:
    models = (
        RandomForestClassifier(100, random_state=seed),
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, tol=1e-3)),
    )
    fitted = [model.fit(features[task.train], task.y[task.train]) for model in models]
    return np.mean([model.predict_proba(features[task.test]) for model in fitted], axis=0)


def numbers(X: pd.DataFrame) -> np.ndarray:
    X = pd.get_dummies(X).astype(float)
    return X.fillna(X.median()).to_numpy()


def without_position(task: Task, seed: int) -> np.ndarray:
    return forest_and_logistic(numbers(task.X.drop(columns=task.position)), task, seed)


def with_neighbours(task: Task, seed: int) -> np.ndarray:
    """Add the position, and the classes' shares among the 1, 4 and 16 nearest other labels."""
    places = task.X[task.position].to_numpy(float)
    nearest = KDTree(places[task.train]).query(places, 17)[1]
    is_self = task.train[nearest] == np.arange(len(places))[:, None]
    nearest = np.take_along_axis(nearest, np.argsort(is_self, axis=1, kind="stable"), axis=1)
    labels = pd.get_dummies(task.y[task.train]).to_numpy(float)
    shares = [labels[nearest[:, :count]].mean(axis=1) for count in (1, 4, 16)]
    return forest_and_logistic(np.column_stack([numbers(task.X), *shares]), task, seed)


def boosted_trees(task: Task, seed: int) -> np.ndarray:
    X, model = numbers(task.X), HistGradientBoostingClassifier(random_state=seed)
    return model.fit(X[task.train], task.y[task.train]).predict_proba(X[task.test])


def fitted_field(task: Task, seed: int) -> FFCCRFClassifier:
    model = FFCCRFClassifier(coordinates=task.position if task.is_told else None, random_state=seed)
    return model.fit(task.X.iloc[task.train], task.y[task.train])


def field(task: Task, seed: int) -> np.ndarray:
    return fitted_field(task, seed).predict_proba(task.X.iloc[task.test])


METHODS = {
    "forest and logistic regression": without_position,
    "those, with position and neighbours' labels": with_neighbours,
    "FFCCRFClassifier": field,
}


def scores(name: str, method, tasks: dict[int, Task]) -> dict:
    rows = []
    for seed, task in tasks.items():
        start = time.process_time()
        probabilities, classes = method(task, seed), np.unique(task.y[task.train])
        seconds, truth = time.process_time() - start, task.y[task.test]
        rows.append(
            {
                "Accuracy": 100 * np.mean(classes[probabilities.argmax(axis=1)] == truth),
                "Confidence": 100 * probabilities.max(axis=1).mean(),
                "Log-loss": log_loss(truth, probabilities, labels=classes),
                "CPU seconds": seconds,
            }
        )
    return {"Method": name, **pd.DataFrame(rows).mean()}


def compare(title: str, tasks: dict[int, Task], methods: dict = METHODS) -> None:
    rows = [scores(name, method, tasks) for name, method in methods.items()]
    print_table(rows, title=title, floatfmt=("", ".2f", ".1f", ".3f", ".1f"))


def draw_scene(task: Task, seed: int, path) -> None:
    model, shape = fitted_field(task, seed), tuple(task.X[task.position].max() + 1)
    probabilities = model.predict_proba(task.X)
    maps = {
        "Truth": np.ma.masked_equal(task.y, 0),
        "Prediction": model.classes_[probabilities.argmax(axis=1)],
        "One draw": model.sample_y(task.X)[:, 0],
    }
    figure, axes = plt.subplots(1, 4, figsize=(16, 4.3), layout="constrained")
    for ax, (title, labels) in zip(axes, maps.items(), strict=False):
        ax.imshow(labels.reshape(shape), cmap="tab20", vmin=0, vmax=20, interpolation="nearest")
        ax.set(title=title, xticks=[], yticks=[])
    axes[0].plot(*task.X[["col", "row"]].to_numpy()[task.train].T, "k.", markersize=2)
    figure.colorbar(axes[3].imshow(probabilities.max(axis=1).reshape(shape), vmin=0, vmax=1))
    axes[3].set(title="Probability of the prediction", xticks=[], yticks=[])
    figure.savefig(path, dpi=90)
    plt.close(figure)


def plain_task(n_rows: int, n_classes: int, seed: int) -> Task:
    X, y = make_classification(
        n_rows + 2000, n_informative=8, n_classes=n_classes, flip_y=0.05, random_state=seed
    )
    return Task(pd.DataFrame(X).add_prefix("x"), y, *np.split(np.arange(len(y)), [n_rows]), [])


def recovery(quick: bool) -> Iterator[dict]:
    side, n_fields, n_sweeps, n_steps = (15, 2, 10, 20) if quick else (45, 12, 300, 200)
    n_rows = 200 if quick else 2000
    near, grid = GaussianKernel([3, 4], 1.0), GraphKernel(grid_adjacency(side), 2, normalize=False)
    cases = [("pseudo_likelihood", 0.0), ("likelihood", 0.0), ("likelihood", 0.7)]
    for name, truth, fields, kernel, n_cases in [
        ("Potts", 4.0, potts_fields(n_rows, n_fields, 4.0, n_sweeps), near, 3),
        ("Ising", 0.6, ising_fields(side, n_fields, 0.3, n_sweeps), grid, 2),
    ]:
        for objective, missing in cases[:n_cases]:
            model = FFCCRFClassifier(
                [("given", ProbabilityColumns(range(np.max(fields.labels) + 1)))],
                [("near", kernel)],
                neighbors="batch",
                objective=objective,
                unlabeled=-1,
                max_iter=n_steps,
            )
            betas = []
            for seed, (X, y) in enumerate(zip(*fields, strict=True)):
                hidden = np.random.default_rng(seed).random(len(y)) < missing
                betas.append(
                    model.set_params(random_state=seed).fit(X, np.where(hidden, -1, y)).beta_[0]
                )
            yield {
                "Field": name,
                "Objective": objective,
                "Labels missing": f"{missing:.0%}",
                "True β": truth,
                "Mean β": np.mean(betas),
                "Deviation": np.std(betas, ddof=1),
            }


def patches(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy probabilities of three classes and a position, at a fixed density."""
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, np.sqrt(n_rows), (n_rows, 2))
    y = np.digitize(np.sin(places / 4).sum(axis=1) + rng.normal(0, 0.3, n_rows), [-0.5, 0.5])
    guesses = softmax(np.eye(3)[y] + rng.normal(size=(n_rows, 3)), axis=1)
    return np.column_stack([guesses, places]), y


def cost(call, *arguments) -> np.ndarray:
    """Return the least CPU seconds of two calls, and the peak of NumPy's megabytes in a third."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        call(*arguments)
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    call(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([max(min(seconds), 1e-6), peak / 1e6])


def scaling(quick: bool) -> Iterator[dict]:
    sizes, given = (
        (400, 4000) if quick else (10_000, 100_000),
        [("given", ProbabilityColumns([0, 1, 2]))],
    )
    near = [("near", GaussianKernel([3, 4], 2.0))]
    for name, model in {
        "pseudo_likelihood": FFCCRFClassifier(given, near),
        "likelihood, 20 steps": FFCCRFClassifier(given, near, objective="likelihood", max_iter=20),
        "predictive, batch": FFCCRFClassifier(given, near, neighbors="batch"),
    }.items():
        model.set_params(random_state=0)
        costs = [
            [cost(model.fit, *patches(n, 0)), cost(model.predict, patches(n, 1)[0])] for n in sizes
        ]
        for step, small, large in zip(("fit", "predict"), *costs, strict=True):
            row = {"Objective": name, "Step": step, f"Seconds at {sizes[1]:,} rows": large[0]}
            yield row | dict(zip(("Time ratio", "Memory ratio"), large / small, strict=True))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    args = parser.parse_args()
    seeds = range(1 if args.quick else 3)
    print(hardware(), end="\n\n")
    if "indian_pines" in args.only:
        for title, few in [("10 labels a class", True), ("5% of the labels", False)]:
            tasks = {seed: pines_task(args.data, seed, few) for seed in seeds}
            compare(f"Indian Pines, {title}", tasks)
            if args.quick:
                break
        draw_scene(tasks[0], 0, picture_path(args.output, "indian_pines.png"))
        print()
    for name in sorted(TABLES.keys() & args.only):
        compare(name, {seed: table_task(args.data, name, seed) for seed in seeds})
    if "plain" in args.only:
        methods = {"default boosted trees": boosted_trees, "FFCCRFClassifier": field}
        for shape in [(60, 2)] if args.quick else [(500, 3), (5000, 2)]:
            tasks = {seed: plain_task(*shape, seed) for seed in seeds}
            compare("No structure, {} rows of {} classes".format(*shape), tasks, methods)
    if "recovery" in args.only:
        print_table(recovery(args.quick), title="Known weights")
    if "scaling" in args.only:
        print_table(scaling(args.quick), title="Ten times the rows", floatfmt=".2f")


if __name__ == "__main__":
    main()
