"""What a learner may choose, as the query of the page's address. The server takes nothing else."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from tfmini_tools.playground import choices

MAX_LAYERS = 6
MAX_NEURONS = 8
RATES = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
PENALTIES = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
RANGES = {"noise": (0, 50), "split": (10, 90), "batch": (1, 50), "seed": (0, 999_999)}
REGULARIZATIONS = {"none": "None", "l1": "L1", "l2": "L2"}
PLACES = {"local": "One process", "cluster": "2 workers and a ps"}


@dataclass(frozen=True)
class Settings:
    data: str = "circle"
    noise: int = 5  # per cent
    split: int = 50  # the per cent of the points that are for training
    seed: int = 1
    features: tuple[str, ...] = ("x", "y")
    layers: tuple[int, ...] = (4, 3)
    activation: str = "tanh"
    optimizer: str = "sgd"
    rate: float = 0.03
    regularization: str = "none"
    penalty: float = 0.003
    batch: int = 10
    place: str = "local"

    @classmethod
    def parse(cls, query: str) -> Settings:
        """Raises ValueError for anything that is unknown or out of bounds."""
        values = {}
        for name, text in parse_qsl(query, keep_blank_values=True, max_num_fields=50):
            if name not in _PARSERS:
                raise ValueError(f"there is no setting '{name[:40]}', only {', '.join(_PARSERS)}")
            try:
                values[name] = _PARSERS[name](text)
            except ValueError as error:
                raise ValueError(f"{name} must be {error}, but is '{text[:40]}'") from None
        return cls(**values)

    @property
    def query(self) -> str:
        def spell(value: object) -> str:
            return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)

        return urlencode({name: spell(value) for name, value in asdict(self).items()}, safe=",")

    @property
    def model(self) -> Settings:
        """Without the settings that may change while a network trains."""
        return replace(self, rate=0, regularization="", penalty=0, batch=0)

    @property
    def is_regression(self) -> bool:
        return self.data in choices.REGRESSIONS

    @property
    def sizes(self) -> list[int]:
        return [len(self.features), *self.layers, 1]

    @property
    def workers(self) -> list[str]:
        return [""] if self.place == "local" else ["/job:worker/task:0", "/job:worker/task:1"]

    def penalty_of(self, kind: str) -> float:
        return self.penalty if self.regularization == kind else 0.0


def _one_of(options: Collection[Any]) -> Callable[[str], Any]:
    spellings = {f"{each:g}" if isinstance(each, float) else each: each for each in options}

    def parse(text: str) -> Any:
        if text.removesuffix(".0") not in spellings:
            raise ValueError(f"one of {', '.join(spellings)}")
        return spellings[text.removesuffix(".0")]

    return parse


def _between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
            raise ValueError(f"a whole number from {least} to {most}")
        return int(text)

    return parse


def _layers(text: str) -> tuple[int, ...]:
    sizes = text.split(",") if text else []
    allowed = {str(size) for size in range(1, MAX_NEURONS + 1)}
    if len(sizes) > MAX_LAYERS or not allowed.issuperset(sizes):
        raise ValueError(f"up to {MAX_LAYERS} sizes from 1 to {MAX_NEURONS}, such as 4,2")
    return tuple(map(int, sizes))


def _features(text: str) -> tuple[str, ...]:
    names = set(text.split(","))
    if not names.issubset(choices.FEATURES):
        raise ValueError(f"some of {','.join(choices.FEATURES)}")
    return tuple(name for name in choices.FEATURES if name in names)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "data": _one_of(choices.DATA_SETS),
    "features": _features,
    "layers": _layers,
    "activation": _one_of(choices.ACTIVATIONS),
    "optimizer": _one_of(choices.OPTIMIZERS),
    "rate": _one_of(RATES),
    "regularization": _one_of(REGULARIZATIONS),
    "penalty": _one_of(PENALTIES),
    "place": _one_of(PLACES),
    **{name: _between(*bounds) for name, bounds in RANGES.items()},
}
