"""What a client sees of a conversation: input, items and turns.

These are shaped like the wire's objects, so the same classes serve core, store and wire. Stored
rows must stay readable: give a new field a default, and never rename one without a migration.
"""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import attrs

from treadle_core.values.ids import ItemId, ThreadId, TurnId

# Any JSON value that treadle carries for others and does not look into.
Json: TypeAlias = object

# A field whose wire name is not the camelCase of its own.
WIRE_NAME = "wire_name"


@attrs.frozen(kw_only=True)
class TextInput:
    type: Literal["text"] = "text"
    text: str
    text_elements: tuple[Json, ...] = attrs.field(default=(), metadata={WIRE_NAME: "text_elements"})


@attrs.frozen(kw_only=True)
class ImageInput:
    type: Literal["image"] = "image"
    url: str


@attrs.frozen(kw_only=True)
class LocalImageInput:
    type: Literal["localImage"] = "localImage"
    path: str


@attrs.frozen(kw_only=True)
class NamedInput:
    """A skill to follow, or a file that the user points at."""

    type: Literal["skill", "mention"]
    name: str
    path: str


UserInput: TypeAlias = TextInput | ImageInput | LocalImageInput | NamedInput
Phase: TypeAlias = Literal["commentary", "partial_answer", "final_answer"]


@attrs.frozen(kw_only=True)
class UserMessage:
    type: Literal["userMessage"] = "userMessage"
    id: ItemId
    content: tuple[UserInput, ...]
    client_id: str | None = None

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, TextInput))


@attrs.frozen(kw_only=True)
class AgentMessage:
    type: Literal["agentMessage"] = "agentMessage"
    id: ItemId
    text: str = ""
    phase: Phase | None = None


@attrs.frozen(kw_only=True)
class Reasoning:
    type: Literal["reasoning"] = "reasoning"
    id: ItemId
    summary: tuple[str, ...] = ()
    content: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class ExternalOutput:
    """Output of a tool that the client ran on its own initiative."""

    type: Literal["functionCallOutput"] = "functionCallOutput"
    id: ItemId
    name: str
    namespace: str | None = None
    output: Json


# Only of a "unifiedExecStartup" command do clients expect that it may outlive its turn.
CommandSource: TypeAlias = Literal["agent", "unifiedExecStartup", "userShell"]


@attrs.frozen(kw_only=True)
class CommandExecution:
    type: Literal["commandExecution"] = "commandExecution"
    id: ItemId
    command: str
    cwd: str
    command_actions: tuple[Json, ...] = ()
    source: CommandSource = "agent"
    process_id: str | None = None
    status: Literal["inProgress", "completed", "failed", "declined"] = "inProgress"
    aggregated_output: str | None = None
    exit_code: int | None = None
    duration_ms: int | None = None


@attrs.frozen(kw_only=True)
class ChangeKind:
    type: Literal["add", "delete", "update"]
    move_path: str | None = attrs.field(default=None, metadata={WIRE_NAME: "move_path"})


@attrs.frozen(kw_only=True)
class FileUpdate:
    path: str
    kind: ChangeKind
    diff: str


@attrs.frozen(kw_only=True)
class FileChange:
    type: Literal["fileChange"] = "fileChange"
    id: ItemId
    changes: tuple[FileUpdate, ...]
    status: Literal["inProgress", "completed", "failed", "declined"] = "inProgress"


@attrs.frozen(kw_only=True)
class McpToolCall:
    type: Literal["mcpToolCall"] = "mcpToolCall"
    id: ItemId
    server: str
    tool: str
    arguments: Json
    status: Literal["inProgress", "completed", "failed"] = "inProgress"
    result: Json = None
    error: Json = None
    duration_ms: int | None = None


@attrs.frozen(kw_only=True)
class DynamicText:
    type: Literal["inputText"] = "inputText"
    text: str


@attrs.frozen(kw_only=True)
class DynamicImage:
    type: Literal["inputImage"] = "inputImage"
    image_url: str


@attrs.frozen(kw_only=True)
class DynamicToolCall:
    type: Literal["dynamicToolCall"] = "dynamicToolCall"
    id: ItemId
    tool: str
    namespace: str | None = None
    arguments: Json
    status: Literal["inProgress", "completed", "failed"] = "inProgress"
    success: bool | None = None
    content_items: tuple[DynamicText | DynamicImage, ...] | None = None
    duration_ms: int | None = None


@attrs.frozen(kw_only=True)
class AgentStatus:
    """Where a thread's own work stands. The message is its last answer, or its error."""

    status: Literal[
        "pendingInit", "running", "interrupted", "completed", "errored", "shutdown", "notFound"
    ]
    message: str | None = None


AgentToolName: TypeAlias = Literal["spawnAgent", "sendInput", "resumeAgent", "wait", "closeAgent"]


@attrs.frozen(kw_only=True)
class AgentToolCall:
    type: Literal["collabAgentToolCall"] = "collabAgentToolCall"
    id: ItemId
    tool: AgentToolName
    sender_thread_id: ThreadId
    receiver_thread_ids: tuple[ThreadId, ...] = ()
    agents_states: Mapping[str, AgentStatus] = attrs.field(factory=dict)
    prompt: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    status: Literal["inProgress", "completed", "failed"] = "inProgress"


@attrs.frozen(kw_only=True)
class ProposedPlan:
    type: Literal["plan"] = "plan"
    id: ItemId
    text: str


@attrs.frozen(kw_only=True)
class ImageView:
    type: Literal["imageView"] = "imageView"
    id: ItemId
    path: str


@attrs.frozen(kw_only=True)
class ReviewMarker:
    type: Literal["enteredReviewMode", "exitedReviewMode"]
    id: ItemId
    review: str


@attrs.frozen(kw_only=True)
class ContextCompaction:
    type: Literal["contextCompaction"] = "contextCompaction"
    id: ItemId


@attrs.frozen(kw_only=True)
class HookFragment:
    text: str
    hook_run_id: str


@attrs.frozen(kw_only=True)
class HookPrompt:
    """Why hooks sent the model back to work."""

    type: Literal["hookPrompt"] = "hookPrompt"
    id: ItemId
    fragments: tuple[HookFragment, ...]


# Work shows from the moment it starts, and is updated in place when it completes.
WorkItem: TypeAlias = CommandExecution | FileChange | McpToolCall | DynamicToolCall | AgentToolCall
# Every other item takes its place in history only once it is complete.
Item: TypeAlias = (
    WorkItem
    | UserMessage
    | AgentMessage
    | Reasoning
    | ExternalOutput
    | ProposedPlan
    | ImageView
    | ReviewMarker
    | ContextCompaction
    | HookPrompt
)

TurnStatus: TypeAlias = Literal["inProgress", "completed", "interrupted", "failed"]


@attrs.frozen(kw_only=True)
class TurnError:
    message: str
    codex_error_info: Json = "other"
    additional_details: str | None = None


@attrs.frozen(kw_only=True)
class Turn:
    id: TurnId
    status: TurnStatus = "inProgress"
    items: tuple[Item, ...] = ()
    items_view: Literal["notLoaded", "summary", "full"] = "full"
    error: TurnError | None = None
    started_at: int | None = None  # Unix seconds
    completed_at: int | None = None
    duration_ms: int | None = None

    @property
    def answer(self) -> AgentMessage | None:
        return next((item for item in reversed(self.items) if isinstance(item, AgentMessage)), None)


def agent_status_after(
    status: TurnStatus, error: TurnError | None, answer: str | None
) -> AgentStatus:
    """Where a thread stands once a turn has ended in this way, or has been cut off."""
    if status == "completed":
        return AgentStatus(status="completed", message=answer)
    if status == "failed" and error:
        return AgentStatus(status="errored", message=error.message)
    return AgentStatus(status="interrupted")


@attrs.frozen(kw_only=True)
class Tokens:
    input_tokens: int = 0  # includes those read from the cache and those written to it
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0  # includes the reasoning ones
    reasoning_output_tokens: int = 0
    total_tokens: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_input_tokens=self.cached_input_tokens + other.cached_input_tokens,
            cache_write_input_tokens=self.cache_write_input_tokens + other.cache_write_input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            reasoning_output_tokens=self.reasoning_output_tokens + other.reasoning_output_tokens,
            total_tokens=self.total_tokens + other.total_tokens,
        )


@attrs.frozen(kw_only=True)
class TokenUsage:
    last: Tokens = Tokens()
    total: Tokens = Tokens()
    model_context_window: int | None = None
