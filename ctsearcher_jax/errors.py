"""Mistakes that the user can mend, and how a command reports them."""

import contextlib
import logging
import sys
from collections.abc import Collection, Iterator


class InputError(ValueError):
    """Bad input. The message says where, what was found and what to do."""


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Prefixes any InputError with the file or record that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def abridged(names: Collection[object], shown: int = 5) -> str:
    listed = ", ".join(str(name) for name in list(names)[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown} more"


def _is_news(record: logging.LogRecord) -> bool:
    """TFDS warns of every dataset that is not built yet."""
    return "has no dataset_info.json" not in record.getMessage()


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Shows our log on stderr, and ends on a user's mistake with one message and exit status 2."""
    logger, handler = logging.getLogger("ctsearcher_jax"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logging.getLogger("absl").addFilter(_is_news)
    try:
        yield
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        raise SystemExit(130) from None
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
