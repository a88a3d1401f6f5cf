"""Checks an answer against the JSON Schema of `run --output-schema`. Slow to import."""

import json
import re
from typing import NoReturn

import jsonschema
import referencing
from referencing.exceptions import Unresolvable

from treadle.cli.client import Object
from treadle.cli.terminal import Failure

MAX_PROBLEM_CHARACTERS = 500
# Models that cannot be held to a schema tend to wrap their JSON in this.
_FENCED = re.compile(r"```(?:json)?\s*\n(.*)```", re.DOTALL | re.IGNORECASE)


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
