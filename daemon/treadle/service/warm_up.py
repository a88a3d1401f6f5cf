"""Builds the decoders of a plain chat ahead of time. A first resume would take twice as long."""

import trio

from treadle.app_server.methods.overrides import Overrides
from treadle.app_server.methods.threads import ResumeParams
from treadle.text import codec, shapes
from treadle_core.values import briefing, entries, items, records, settings

DELAY_SECONDS = 0.02  # a client that launched the daemon is waiting for its handshake

_CLASSES = (
    *(Overrides, ResumeParams),
    *(records.TurnStarted, records.ItemCompleted, records.TurnEnded, records.Remembered),
    *(items.UserMessage, items.TextInput, items.AgentMessage, entries.Message, entries.Text),
    briefing.Briefing,
    *(settings.ThreadSettings, settings.ReadOnly, settings.WorkspaceWrite, settings.FullAccess),
)


async def build_decoders() -> None:
    await trio.sleep(DELAY_SECONDS)
    await trio.to_thread.run_sync(codec.prepare, *_CLASSES)
    await trio.to_thread.run_sync(shapes.prepare, records.ItemCompleted)
