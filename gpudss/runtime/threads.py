"""Work spread over threads or workers, with results in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

Progress: TypeAlias = Callable[[str, int, int], None]  # stage, work done, work in all
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_order(submit: Callable[[_Item], Any], items: Iterable[_Item], ahead: int) -> Generator[Any, None, None]:
    """The results of the futures that `submit` makes, with at most `ahead` pending. An error cancels the rest."""
    pending: deque[Any] = deque()
    try:
        for future in _submitted(submit, items):
            pending.append(future)
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _submitted(submit: Callable[[_Item], Any], items: Iterable[_Item]) -> Iterator[Any]:
    """A future for each item. An error in making the items takes its turn after the results before it."""
    try:
        for item in items:
            yield submit(item)
    except Exception as error:
        failed: Future[Any] = Future()
        failed.set_exception(error)
        yield failed


def threaded_map(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Generator[_Result, None, None]:
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order(lambda item: pool.submit(function, item), items, 2 * threads)
