"""`run --output-schema`: asks until an answer fits the JSON Schema. Slow to import."""

import json
import re
import time
from typing import NoReturn

import jsonschema
import referencing
from referencing.exceptions import Unresolvable

from treadle.cli import endings, inputs, task, terminal, turns
from treadle.cli.client import Object
from treadle.cli.screen import Screen
from treadle.cli.task import Task
from treadle.cli.terminal import Failure, say
from treadle.cli.watch import Watch

MAX_ATTEMPTS = 3
MAX_PROBLEM_CHARACTERS = 500
# Models that cannot be held to a schema tend to wrap their JSON in this.
_FENCED = re.compile(r"```(?:json)?\s*\n(.*)```", re.DOTALL | re.IGNORECASE)


class Asking:
    def __init__(self, path: str, *, prints: bool) -> None:
        self._schema = inputs.read_schema(path)
        self._checker = Checker(self._schema, path)
        self._prints = prints

    def attend(self, watch: Watch, screen: Screen, work: Task) -> int:
        attempts = 0
        while True:
            began, attempts = time.monotonic(), attempts + 1
            turn_id = task.submit(watch.client, watch.thread_id, work, outputSchema=self._schema)
            assert turn_id is not None
            turn, answer = turns.see_through(watch, turn_id, screen)
            if status := endings.of_turn(turn).report():
                return status
            try:
                text = self._checker.fitting(answer)
            except Misfit as misfit:
                problem = f"does not fit the schema: {misfit}"
            else:
                if self._prints:
                    say(terminal.harmless_json(text))
                return 0
            if attempts == MAX_ATTEMPTS:
                raise Failure(f"after {attempts} attempts, the answer still {problem}")
            screen.remark(f"the answer {problem}; asking again", "yellow")
            again = f"Your answer {problem}\nAnswer again, with only JSON that fits this schema:"
            work = work._replace(
                said=[{"type": "text", "text": f"{again}\n{json.dumps(self._schema)}"}],
                limits=_left_after(watch, turn_id, time.monotonic() - began, work),
            )


def _left_after(watch: Watch, turn_id: str, seconds: float, work: Task) -> dict[str, float]:
    """The limits are the run's, however many turns it takes."""
    if not work.limits:
        return {}
    spent = watch.client.call("treadle/turnCost", threadId=watch.thread_id, turnId=turn_id)
    used = {
        "timeout": seconds,
        "max_steps": spent["responses"],
        "max_tokens": spent["tokens"]["totalTokens"],
        "max_cost": spent["pricedCostUsd"],
    }
    left = {name: limit - used[name] for name, limit in work.limits.items()}
    if met := [name for name in left if left[name] <= 0]:
        raise Failure(f"the run has met its limit, {task.option(met[0])}", endings.LIMIT_MET)
    return left


class Misfit(Exception):
    """The message says how, to the user and to the model."""


class Checker:
    def __init__(self, schema: Object, path: str) -> None:
        self._path = path
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise Failure(f"the schema {path} is not valid: {_describe(error)}") from None
        # With a registry of its own, it fetches nothing that a `$ref` names.
        self._validator = kind(schema, registry=referencing.Registry())

    def fitting(self, answer: str) -> str:
        """The answer's JSON. Raises Misfit."""
        fenced = _FENCED.fullmatch(answer.strip())
        text = (fenced[1] if fenced else answer).strip()
        try:
            errors = self._validator.iter_errors(json.loads(text, parse_constant=_refuse))
            error = jsonschema.exceptions.best_match(errors)
        except (ValueError, RecursionError) as problem:
            raise Misfit(f"it is not JSON: {problem}") from None
        except Unresolvable as problem:
            raise Failure(f"the schema {self._path} does not define {problem.ref}") from None
        if error:
            raise Misfit(_describe(error))
        return text


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


def _describe(error: jsonschema.ValidationError | jsonschema.SchemaError) -> str:
    return f"at {error.json_path}, {error.message}"[:MAX_PROBLEM_CHARACTERS]
