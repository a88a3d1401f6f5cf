"""A sub-agent's result, which reaches its parent as mail that starts no turn."""

import structlog

from treadle_core.state.inbox import MAILBOX_SLOTS
from treadle_core.state.thread_state import ThreadState
from treadle_core.values.entries import host_says
from treadle_core.values.ids import ItemId
from treadle_core.values.records import Input, InputQueued, TurnEnded

log = structlog.get_logger()


def record_result(child: ThreadState, ending: TurnEnded) -> Input | None:
    """Call this as the ending is recorded, so that no crash can keep one and lose the other."""
    if child.parent is None or ending.resumable:
        return None
    if child.parent.mailbox.full:
        log.warning("mail.refused", error=f"the parent has {MAILBOX_SLOTS} unread messages")
        return None
    text = ending.error.message if ending.error else child.last_answer or ""
    note = f'<agent_result id="{child.info.id}" status="{ending.status}">\n{text}\n</agent_result>'
    # Named after its turn, so that the result of a later ending replaces it.
    result = Input(id=ItemId(ending.turn_id), entries=(host_says(note),))
    child.parent.record(InputQueued(turn_id=None, input=result))
    return result
