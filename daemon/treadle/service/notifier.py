"""Decides which events the `notify` program hears of."""

import contextlib
from collections.abc import AsyncIterator

import attrs
import trio

from treadle.app.daemon import Setup
from treadle.app_server.hub import Hub
from treadle.notify import notices
from treadle.notify.runner import Delivery, Runner, open_runner
from treadle.resources.shared import SharedResources
from treadle_config.errors import SettingsError
from treadle_config.folders import expand_home
from treadle_config.settings import Settings
from treadle_core.threads.thread import Thread
from treadle_core.values.events import Asked, Event
from treadle_core.values.ids import TurnId
from treadle_core.values.records import TurnEnded, TurnStarted

# A question that is answered within this time was answered by a program.
QUESTION_DELAY_SECONDS = 2
SERVICE_STOP_SECONDS = 15
CLIENTS_STOP_SECONDS = 5  # where a client or a command is waiting for the daemon to exit


@contextlib.asynccontextmanager
async def notifying(setup: Setup, resources: SharedResources, hub: Hub) -> AsyncIterator[None]:
    """Leave this after the threads have closed, so that their last endings are told too."""
    seconds = SERVICE_STOP_SECONDS if setup.is_service else CLIENTS_STOP_SECONDS
    async with (
        open_runner(resources.launcher.spawner, stop_seconds=seconds) as runner,
        trio.open_nursery() as timers,
    ):
        hub.observers.append(_Notifier(setup, resources, hub, runner, timers).observe)
        yield
        timers.cancel_scope.cancel()


@attrs.define(eq=False)
class _Notifier:
    _setup: Setup
    _resources: SharedResources
    _hub: Hub
    _runner: Runner
    _timers: trio.Nursery
    _reviews_and_compactions: set[TurnId] = attrs.field(factory=set, init=False)

    def observe(self, thread: Thread, event: Event) -> None:
        match event:
            case Asked() if event.question.kind != "tool" and self._settings(thread).notify:
                self._timers.start_soon(self._tell_if_unanswered, thread, event)
            case _ if thread.parent:
                pass  # how a sub-agent fares is its parent's business
            case TurnStarted() if event.kind != "regular":
                self._reviews_and_compactions.add(event.turn_id)
            case TurnEnded():
                if self._settings(thread).notify:
                    self._tell_of_ending(thread, event)
                self._reviews_and_compactions.discard(event.turn_id)

    def _tell_of_ending(self, thread: Thread, ending: TurnEnded) -> None:
        if ending.status == "completed":
            turn = thread.pump.live.turn(ending.turn_id)
            if turn.id not in self._reviews_and_compactions and notices.is_models_turn(turn):
                self._send(thread, notices.turn_complete(thread, turn, self._client_of(thread)))
        elif ending.error and (ending.status == "failed" or self._is_abandoned(ending)):
            self._send(thread, notices.failure(thread, ending.turn_id, ending.error))

    def _is_abandoned(self, ending: TurnEnded) -> bool:
        """Whether the service's stop has cut off work that no later daemon will take up."""
        setup = self._setup
        return ending.resumable and setup.is_service and not setup.policy.continue_after_restart

    async def _tell_if_unanswered(self, thread: Thread, asked: Asked) -> None:
        await trio.sleep(QUESTION_DELAY_SECONDS)
        if asked.request_id in thread.pump.open_questions:
            self._send(thread, notices.question(thread, asked))

    def _client_of(self, thread: Thread) -> str | None:
        watching = (c for c in self._hub.connections.values() if thread.id in c.subscriptions)
        return next((each.client.name for each in watching if each.client), None)

    def _settings(self, thread: Thread) -> Settings:
        """As last read, and with no project's, since a project cannot choose this program."""
        configuration = self._setup.configuration
        try:
            return configuration.for_thread(thread.state.settings.config)
        except SettingsError:  # a reload has spoilt its own keys, which its next turn reports
            return configuration.settings

    def _send(self, thread: Thread, notice: notices.Notice) -> None:
        settings, home = self._settings(thread), self._setup.folders.home
        if not settings.notify:
            return
        delivery = Delivery(
            argv=[*(expand_home(word, home) for word in settings.notify), notices.encoded(notice)],
            # In the thread's directory, a relative path could name a file that its model wrote.
            cwd=str(home),
            env=self._resources.without_secrets(settings),
            kind=str(notice["type"]),
            log_ids=thread.state.log_ids() | {"turn_id": notice["turn-id"]},
        )
        self._runner.send(delivery)
