"""Every experiment, and the rows that it has."""

from collections.abc import Sequence
from dataclasses import dataclass

from papers.protocols import Holdouts, NestedFolds, NoiseSweep, Row

RANKS = (5, 10, 15, 20, 25)
PENALTIES = (0.01, 0.1, 1, 10, 100)
N_MATRICES = 20

ORDINAL = Row("ordinal", "ordinal")
DOUBLEMEAN = Row("DoubleMean", "doublemean")


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    protocol: Holdouts | NestedFolds | NoiseSweep
    rows: list[Row]


def _odmc_rows(rdmc_penalties: Sequence[float]) -> list[Row]:
    by_rank, by_penalty = {"rank": RANKS}, {"regularization": PENALTIES}
    return [
        Row("SVD", "svd", {"max_iter": 1}, by_rank),
        Row("SVT", "svt", grid=by_penalty),
        Row("IALM", "ialm", grid=by_penalty),
        Row("GROUSE", "grouse", grid=by_rank),
        Row("RankK", "rankk", {"rank": 5}, by_penalty),
        Row("OptSpace", "optspace", grid=by_rank),
        Row("RDMC", "rdmc", grid={"regularization": rdmc_penalties}),
        Row("ODMC, the paper's form", "odmc", grid=by_rank, as_in_paper=True),
        Row("ODMC, defaults", "odmc"),
        ORDINAL,
    ]


def _rlmc_rows(ranks: Sequence[int], penalties: Sequence[float]) -> list[Row]:
    return [
        DOUBLEMEAN,
        Row("TwoFactor", "twofactor", {"regularization": 0}),
        Row("SoftImpute", "softimpute", grid={"rank": ranks, "regularization": penalties}),
        Row("OptSpace", "optspace", grid={"rank": ranks}),
        *(Row(f"RLMC, rank {rank}", "rlmc", {"rank": rank}) for rank in (1, 2, 3)),
        ORDINAL,
    ]


def _noise_sweep(kind: str, shape: tuple[int, int], rank: int, known: float) -> Experiment:
    rows = [
        DOUBLEMEAN,
        Row("SoftImpute", "softimpute"),
        Row("OptSpace", "optspace", {"rank": rank}),
        Row("RLMC", "rlmc", {"rank": rank}),
        ORDINAL,
    ]
    title = f"{shape[0]} x {shape[1]}, rank {rank}"
    return Experiment(
        f"noise-{kind}-{rank}", title, NoiseSweep(shape, rank, known, N_MATRICES), rows
    )


_STRATEGY_ROWS = [
    Row(f"{label}, `{strategy}`", method, params, strategy=strategy)
    for label, method, params in [
        ("TwoFactor", "twofactor", {}),
        ("SVD", "svd", {"rank": 10, "max_iter": 1}),
        ("SoftImpute", "softimpute", {}),
    ]
    for strategy in ("round", "grid", "optimal")
]

ODMC_TABLES = [
    Experiment("odmc-ml-100k", "ML-100k", Holdouts("ml-100k", 0.25), _odmc_rows(PENALTIES)),
    Experiment("odmc-ml-1m", "ML-1M", Holdouts("ml-1m", 0.25), _odmc_rows((1, 10))),
    Experiment("odmc-youtube", "YouTube", Holdouts("youtube", 0.9), _odmc_rows(PENALTIES[1:4])),
]
RLMC_TABLES = [
    Experiment(
        "rlmc-ml-100k", "ML-100k", NestedFolds("ml-100k"), _rlmc_rows((1, 2, 5, 10, 20), (1, 5, 10))
    ),
    Experiment("rlmc-ml-1m", "ML-1M", NestedFolds("ml-1m"), _rlmc_rows((5, 10), (10,))),
    Experiment(
        "rlmc-athletes", "Athletes", NestedFolds("athletes"), _rlmc_rows((1, 2, 3, 5), (0.1, 1, 10))
    ),
]
NOISE_SWEEPS = [
    _noise_sweep(kind, shape, rank, known)
    for kind, shape in [("square", (200, 200)), ("tall", (2000, 20))]
    for rank, known in [(2, 0.33), (3, 0.4)]
]
STRATEGIES = [
    Experiment(f"strategies-{dataset}", title, Holdouts(dataset, 0.25), _STRATEGY_ROWS)
    for dataset, title in [("ml-100k", "ML-100k"), ("ml-1m", "ML-1M")]
]
EXPERIMENTS = [*ODMC_TABLES, *RLMC_TABLES, *NOISE_SWEEPS, *STRATEGIES]
