"""Identities. They are all strings on the wire, and distinct types here so none is mixed up."""

from typing import NewType

ThreadId = NewType("ThreadId", str)
SessionId = NewType("SessionId", str)  # names a whole agent tree
SubmissionId = NewType("SubmissionId", str)
TurnId = NewType("TurnId", str)  # lent by the submission that started the turn
ItemId = NewType("ItemId", str)
CallId = NewType("CallId", str)  # chosen by the model
RequestId = NewType("RequestId", str)  # of a question put to clients


def session_id_for(
    thread_id: ThreadId, *, stored: SessionId | None, tree: SessionId | None
) -> SessionId:
    """`tree` is the parent's SessionId, and None for a root."""
    own = SessionId(thread_id)
    # Some histories give a sub-agent its own id here, which would split it from its tree.
    if stored is None or (tree is not None and stored == own):
        return tree or own
    return stored
