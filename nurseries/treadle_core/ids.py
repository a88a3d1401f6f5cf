"""Identities. They are all strings on the wire, and distinct types here so none is mixed up."""

from typing import NewType

ThreadId = NewType("ThreadId", str)
SessionId = NewType("SessionId", str)  # names a whole agent tree
SubmissionId = NewType("SubmissionId", str)
TurnId = NewType("TurnId", str)  # lent by the submission that started the turn
ItemId = NewType("ItemId", str)
CallId = NewType("CallId", str)  # chosen by the model
RequestId = NewType("RequestId", str)  # of a question put to clients
