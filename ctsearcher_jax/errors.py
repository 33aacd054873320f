"""Mistakes that the user can mend, and how a command reports them."""

import _thread
import contextlib
import contextvars
import importlib
import logging
import sys
import threading
from collections.abc import Collection, Iterator
from typing import Any


class InputError(ValueError):
    """Bad input. The message says where, what was found and what to do."""


_COLLECTED = contextvars.ContextVar[list[str] | None]("collected", default=None)


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    """Yields a list, to which each `one_problem` meanwhile adds its error in place of raising it."""
    token = _COLLECTED.set(problems := [])
    try:
        yield problems
    finally:
        _COLLECTED.reset(token)


@contextlib.contextmanager
def one_problem() -> Iterator[None]:
    """Marks work that an audit can skip, to find the problems that lie beyond it."""
    try:
        yield
    except InputError as error:
        if (problems := _COLLECTED.get()) is None:
            raise
        problems.append(str(error))


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Prefixes any InputError with the file or record that it is about."""
    problems = _COLLECTED.get()
    earlier = len(problems or ())
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    finally:
        if problems:
            problems[earlier:] = [f"{place}: {problem}" for problem in problems[earlier:]]


def abridged(names: Collection[object], shown: int = 5) -> str:
    listed = ", ".join(str(name) for name in list(names)[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown} more"


def require_extra(module: str, extra: str) -> Any:
    """Imports a module of an optional extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'this needs {module.partition(".")[0]}. In the ctsearcher-jax folder, run: pip install ".[{extra}]"'
        ) from None


def quieten_libraries() -> None:
    """TFDS warns of every dataset that is not built yet. After a failed save, which Orbax raises to us
    in any case, each of its background tasks logs an error or prints a traceback."""
    logging.getLogger("absl").addFilter(lambda record: "Variant folder" not in record.getMessage())
    for name in ("absl", "asyncio", "concurrent.futures"):
        logging.getLogger(name).addFilter(lambda record: record.levelno != logging.ERROR)
    threading.excepthook = lambda failure: (
        None if failure.thread and failure.thread.name == "save_finalize" else threading.__excepthook__(failure)
    )
    sys.unraisablehook = _on_unraisable


def _on_unraisable(failure: Any) -> None:
    """Python drops a Ctrl-C that lands in a finaliser, such as JAX's hook on the garbage collector."""
    if failure.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, _thread.interrupt_main).start()
    elif str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Shows our log on stderr, and ends on a user's mistake with one message and exit status 2."""
    logger, handler = logging.getLogger("ctsearcher_jax"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except MemoryError as error:
        print(f"error: this needs more memory than there is. {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        raise SystemExit(130) from None
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
