"""Drawing figures on another core while the engines run."""

import gc
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from exactpost.comparisons.output.picture import Picture
from exactpost.mcmc.quiet import quiet


class Painter:
    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(
            1, initializer=gc.set_threshold, initargs=(200_000,), env={"OPENBLAS_NUM_THREADS": "1"}
        )
        self._orders: dict[str, list[Future[list[Picture]]]] = {}

    def order(self, heading: str, gallery: str, *arguments: Any) -> None:
        """Start the function of `figures.gallery` with that name; only the worker imports it."""
        self._orders.setdefault(heading, []).append(self._pool.submit(_paint, gallery, *arguments))

    def collect(self) -> Iterator[tuple[str, list[Picture]]]:
        """Each heading with its pictures, the last ordered first."""
        for heading, orders in reversed(self._orders.items()):
            yield heading, [picture for order in orders for picture in order.result()]

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _paint(function: str, *arguments: Any) -> list[Picture]:
    from exactpost.comparisons.figures import gallery

    with quiet():
        return list(getattr(gallery, function)(*arguments))
