"""A program that runs the Starlark on its input, and prints the calls that it made, as JSON.

It has a process of its own because a rules file is a program: one that takes all memory or
overflows the interpreter's stack must not take the daemon with it.
"""

import json
import resource
import sys
from collections.abc import Callable

MAX_MEMORY_BYTES = 2**30
MAX_CALLS = 20_000


def main() -> None:
    import starlark

    calls: list[object] = []

    def recorder(name: str) -> Callable[..., None]:
        def record(*positional: object, **named: object) -> None:
            if len(calls) == MAX_CALLS:
                raise ValueError(f"a file may have at most {MAX_CALLS} rules")
            calls.append([name, positional, named])

        return record

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    module, dialect, error = starlark.Module(), starlark.Dialect.extended(), None
    dialect.enable_f_strings, dialect.enable_load = True, False
    for name in ("prefix_rule", "host_executable", "network_rule"):
        module.add_callable(name, recorder(name))
    try:
        program = starlark.parse("rules", sys.stdin.buffer.read().decode(), dialect)
        starlark.eval(module, program, starlark.Globals.standard())
    except starlark.StarlarkError as failure:
        error = str(failure)
    json.dump({"calls": calls, "error": error}, sys.stdout, default=repr)


if __name__ == "__main__":
    main()
