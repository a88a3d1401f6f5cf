"""Making room in the model's context. Clients' history is not touched.

The context becomes the user's latest messages, a summary of everything, and then whatever the user
has just said and the model has yet to answer.
"""

from collections.abc import Sequence

import structlog

from treadle_core.ports import Model, ModelRequest
from treadle_core.state.conversation import Conversation, estimate_tokens
from treadle_core.tasks.sampling import consult, report_usage
from treadle_core.turns.turn import ActiveTurn
from treadle_core.values.entries import (
    Entry,
    Message,
    Thought,
    ToolCall,
    ToolResult,
    host_says,
    text_of,
)
from treadle_core.values.errors import ContextOverflow, ModelError
from treadle_core.values.items import ContextCompaction, Tokens

log = structlog.get_logger()

# Bounded, so that a thread's hundredth compaction stores and loads no more than its first.
KEPT_MESSAGES = 8
KEPT_TOKENS = 4000
SMALLEST_TRANSCRIPT_CHARACTERS = 200

_INSTRUCTIONS = "You write handover notes for a coding agent that is about to lose its memory."
_REQUEST = host_says(
    "Write the handover note for the conversation above: the user's goal and wishes, what has "
    "been done and found, the files and names that matter, and what remains. Be brief and exact."
)


def is_due(conversation: Conversation, model: Model) -> bool:
    limit = model.compact_at_tokens
    full = conversation.overflowed or (limit is not None and conversation.tokens >= limit)
    return full and not all(map(_is_users_own, conversation.entries))


async def compact(turn: ActiveTurn, conversation: Conversation, model: Model) -> None:
    item = ContextCompaction(id=turn.new_item_id())
    turn.start_item(item)
    past, unanswered = list(conversation.entries), list[Entry]()
    while past and _is_users_own(past[-1]):
        unanswered.insert(0, past.pop())
    if past:
        tokens_before = conversation.tokens
        summary = await _summarize(turn, model, past)
        note = host_says(f"<summary_of_earlier_work>\n{summary}\n</summary_of_earlier_work>")
        conversation.replace(turn.id, [*_latest_user_messages(past, model), note, *unanswered])
        await turn.save()
        log.info("context.compacted", tokens_before=tokens_before, tokens=conversation.tokens)
    if conversation is turn.state.conversation:
        report_usage(turn, model, Tokens(total_tokens=conversation.tokens))
    turn.complete_item(item)


async def _summarize(turn: ActiveTurn, model: Model, past: Sequence[Entry]) -> str:
    entries, characters = past, sum(len(_as_text(entry)) for entry in past)
    while True:
        request = ModelRequest(instructions=_INSTRUCTIONS, entries=(*entries, _REQUEST))
        try:
            summary = await consult(turn, model, request)
        except ContextOverflow:
            if characters <= SMALLEST_TRANSCRIPT_CHARACTERS:
                raise
            characters //= 2
            log.info("context.cut_down", characters=characters)
            entries = [host_says(_transcript(past, characters))]
        else:
            if not summary.strip():
                raise ModelError("the model gave an empty summary, so nothing was compacted")
            return summary


def _transcript(entries: Sequence[Entry], characters: int) -> str:
    """The conversation as plain text, with no single entry crowding out the rest."""
    lines = (_shortened(_as_text(entry), characters // 4) for entry in entries)
    return _shortened("\n".join(filter(None, lines)), characters)


def _as_text(entry: Entry) -> str:
    match entry:
        case Message():
            return f"{entry.role}: {text_of(entry.content)}"
        case ToolCall():
            return f"call of {entry.name}: {entry.arguments}"
        case ToolResult():
            return f"result: {text_of(entry.content)}"
        case Thought():
            return ""


def _shortened(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    head = characters // 3
    return f"{text[:head]}\n[…]\n{text[len(text) - (characters - head) :]}"


def _latest_user_messages(past: Sequence[Entry], model: Model) -> list[Entry]:
    limit = model.compact_at_tokens
    budget = min(KEPT_TOKENS, limit // 4) if limit else KEPT_TOKENS
    kept: list[Entry] = []
    for entry in filter(_is_users_own, reversed(past)):
        budget -= estimate_tokens([entry])
        if budget < 0 or len(kept) == KEPT_MESSAGES:
            break
        kept.insert(0, entry)
    return kept


def _is_users_own(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.role == "user" and not entry.from_host
