"""Starting, steering and interrupting turns, and the turns that are not a plain conversation."""

from collections.abc import Mapping
from typing import Literal

import attrs

from treadle.app_server.methods import overrides
from treadle.app_server.methods.registry import Call, ThreadParams, method
from treadle.models import responses_items
from treadle.rpc.jsonrpc import INVALID_PARAMS, CodedRefusal
from treadle.rpc.limits import MAX_INPUT_CHARACTERS
from treadle.text import codec
from treadle_config.errors import SettingsError
from treadle_core.tasks.kinds import Compact, Review, UserShell
from treadle_core.threads import ops
from treadle_core.values import review
from treadle_core.values.entries import Entry, Message, Text, host_says
from treadle_core.values.errors import NotLoaded, Refusal
from treadle_core.values.ids import ItemId, ThreadId, TurnId
from treadle_core.values.items import ExternalOutput, Json, TextInput, Turn, UserInput
from treadle_core.values.limits import Limits
from treadle_core.values.settings_patch import UNCHANGED, SettingsPatch


@attrs.frozen(kw_only=True)
class ToolOutput:
    name: str
    namespace: str | None = None
    output: Json


@attrs.frozen(kw_only=True)
class ExtraContext:
    value: str


@attrs.frozen(kw_only=True)
class InputParams:
    thread_id: ThreadId
    input: tuple[UserInput, ...]
    client_user_message_id: str | None = None
    additional_context: Mapping[str, ExtraContext] | None = None
    tool_output: ToolOutput | None = None
    output_schema: Json = None
    parent_turn_id: str | None = None
    treadle_limits: Mapping[str, Json] | None = None


@method(
    "turn/start",
    in_order=True,
    experimental_fields=(
        *("collaborationMode", "permissions", "runtimeWorkspaceRoots", "additionalContext"),
    ),
)
async def start(call: Call, params: InputParams) -> None:
    op = _input(call, params, None, overrides.patch_of(call))
    await call.submit(params.thread_id, op, lambda turn_id: {"turn": _accepted(turn_id)})


@attrs.frozen(kw_only=True)
class SteerTarget:
    expected_turn_id: TurnId


@method("turn/steer", in_order=True, experimental_fields=("additionalContext",))
async def steer(call: Call, params: InputParams) -> None:
    op = _input(call, params, call.decode(SteerTarget).expected_turn_id, UNCHANGED)
    await call.submit(params.thread_id, op, lambda turn_id: {"turnId": turn_id})


@attrs.frozen(kw_only=True)
class InterruptParams:
    thread_id: ThreadId
    turn_id: TurnId


@method("turn/interrupt", urgent=True)
async def interrupt(call: Call, params: InterruptParams) -> object:
    if (thread := call.daemon.manager.peek(params.thread_id)) is None:
        raise NotLoaded(params.thread_id)
    await thread.submit(ops.Interrupt(params.turn_id))
    # In the TUI, Esc with steering pending means "send it now". If shown that input as part of the
    # interrupted turn, where it is kept, the TUI would take it as sent and wait for nothing.
    if call.connection.client and call.connection.client.name == "codex-tui":
        call.connection.resends_input_of = params.turn_id
    # Until the endings are stored, a crash would have this work taken up again.
    turns = thread.turns_of_tree()
    if len(turns) == 1:
        turns[0].when_stored.append(lambda: call.reply({}))
    await thread.wait_for_turns_of_tree()
    return {}


@method("thread/compact/start", in_order=True)
async def compact(call: Call, params: ThreadParams) -> None:
    await call.submit(params.thread_id, Compact())


@attrs.frozen(kw_only=True)
class ReviewParams:
    thread_id: ThreadId
    target: review.Target
    delivery: Literal["inline", "detached"] | None = None


@method("review/start", in_order=True)
async def start_review(call: Call, params: ReviewParams) -> None:
    if params.delivery == "detached":
        raise Refusal("a detached review is not offered; fork the thread and review in the fork")
    if not (subject := review.subject_of(params.target)).strip():
        raise Refusal("Invalid request: `target.instructions` must not be empty")
    _check_size(len(subject))
    await call.submit(
        params.thread_id,
        Review(params.target, call.daemon.configuration.settings.review_model),
        lambda turn_id: {"turn": _accepted(turn_id), "reviewThreadId": params.thread_id},
    )


@attrs.frozen(kw_only=True)
class ShellParams:
    thread_id: ThreadId
    command: str
    timeout_ms: int | None = None


@method("thread/shellCommand", in_order=True)
async def shell_command(call: Call, params: ShellParams) -> object:
    if not params.command.strip():
        raise Refusal("Invalid request: `command` must not be empty")
    if params.timeout_ms is not None and params.timeout_ms < 0:
        raise Refusal("Invalid request: `timeoutMs` must not be negative")
    _check_size(len(params.command))
    thread = await call.daemon.manager.find(params.thread_id)
    await thread.submit(
        UserShell(params.command, params.timeout_ms), None, call.request.traceparent
    )
    await thread.state.save()  # its item, recorded in the step that accepted it
    return {}


def _accepted(turn_id: TurnId) -> Turn:
    return Turn(id=turn_id, items_view="notLoaded")


def _input(
    call: Call, params: InputParams, into: TurnId | None, patch: SettingsPatch
) -> ops.SendInput:
    if not params.input and not params.tool_output:
        raise Refusal("Invalid request: `input` must not be empty")
    _check_size(sum(len(part.text) for part in params.input if isinstance(part, TextInput)))
    context: list[Entry] = [
        host_says(f"<context source={source!r}>\n{extra.value}\n</context>")
        for source, extra in (params.additional_context or {}).items()
    ]
    shown = None
    if given := params.tool_output:
        item_id = ItemId(call.daemon.manager.ports.clock.new_id())
        shown = ExternalOutput(id=item_id, **attrs.asdict(given, recurse=False))
        label = Text(text=f"Output of the client's tool {given.name!r}, not the user's words:\n")
        content = (label, *responses_items.parts_from(given.output))
        context.append(Message(role="user", content=content, from_host=True))
    return ops.SendInput(
        content=params.input,
        client_id=params.client_user_message_id,
        steer_turn=into,
        external_output=shown,
        context=tuple(context),
        patch=patch,
        output_schema=params.output_schema,
        parent_turn_id=params.parent_turn_id,
        limits=_limits(call, params.treadle_limits or {}),
    )


def _limits(call: Call, given: Mapping[str, Json]) -> Limits | None:
    """A limit that is misspelt must not be ignored, as other unknown fields are."""
    names = {codec.camel_case(name): name for name in attrs.fields_dict(Limits)}
    del names["dailyCostUsd"]
    if unknown := sorted(given.keys() - names.keys()):
        raise Refusal(
            f"Invalid request: `treadleLimits` takes {', '.join(names)}, and not {unknown[0]!r:.60}"
        )
    table = {names[name]: value for name, value in given.items() if value is not None}
    try:
        checked = call.daemon.configuration.for_thread({"limits": table} if table else {}).limits
    except SettingsError as error:
        problem = str(error).removeprefix("config: ")
        raise Refusal(f"Invalid request: `treadleLimits`: {problem}") from None
    return Limits(**{name: getattr(checked, name) for name in table}) if table else None


def _check_size(characters: int) -> None:
    if characters > MAX_INPUT_CHARACTERS:
        raise CodedRefusal(
            INVALID_PARAMS,
            f"input has {characters} characters, and the limit is {MAX_INPUT_CHARACTERS}",
            {
                "input_error_code": "input_too_large",
                "max_chars": MAX_INPUT_CHARACTERS,
                "actual_chars": characters,
            },
        )
