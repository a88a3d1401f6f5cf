"""Sets the interpreter up for a daemon that starts quickly and then lives long."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Import the daemon inside this."""
    # If structlog finds rich it imports it, for a renderer that treadle does not use.
    sys.modules["rich"] = None  # type: ignore[assignment]
    gc.disable()
    try:
        yield
    finally:
        del sys.modules["rich"]
        # Modules and classes live for ever, so no collection need ever look at them again.
        gc.freeze()
        gc.enable()
