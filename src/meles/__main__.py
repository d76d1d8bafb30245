"""The `meles` program."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def run() -> None:
    """Run `main`, and then end without taking the interpreter apart, which would keep a script waiting for 30 ms."""
    gc.disable()  # until `main` has made its imports
    from meles.cli.main import main

    exit_code: object = None

    @atexit.register  # first, so that it runs after every other handler
    def leave() -> None:
        if isinstance(exit_code, int):
            with suppress(OSError, ValueError):  # if output cannot be written, Python's own ending says so
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(exit_code)

    # Else the HTTP library's allocator takes 8 MB of huge pages. putenv leaves os.environ, which commands get, alone.
    os.putenv("MIMALLOC_ARENA_EAGER_COMMIT", "0")
    try:
        main()
    except SystemExit as ending:
        exit_code = ending.code
        raise


if __name__ == "__main__":
    # `python -m` puts the current folder on the path, where a model could write a module that Meles imports later.
    if not sys.flags.safe_path:
        del sys.path[0]
    run()
