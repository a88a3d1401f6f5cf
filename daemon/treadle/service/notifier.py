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
from treadle_core.values.events import Asked, Event, GoalUpdated
from treadle_core.values.goal import Goal
from treadle_core.values.ids import ThreadId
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


@attrs.define(kw_only=True)
class _RunningTurn:
    is_regular: bool  # rather than a review or a compaction
    goal: Goal | None = None  # that it works on, or has ended


@attrs.define(eq=False)
class _Notifier:
    _setup: Setup
    _resources: SharedResources
    _hub: Hub
    _runner: Runner
    _timers: trio.Nursery
    _running: dict[ThreadId, _RunningTurn] = attrs.field(factory=dict, init=False)

    def observe(self, thread: Thread, event: Event) -> None:
        match event:
            case Asked() if event.question.kind != "tool" and self._settings(thread).notify:
                self._timers.start_soon(self._tell_if_unanswered, thread, event)
            case _ if thread.parent:
                pass  # how a sub-agent fares is its parent's business
            case TurnStarted():
                self._running[thread.id] = _RunningTurn(is_regular=event.kind == "regular")
            case GoalUpdated(goal=Goal() as goal):
                self._note_goal(thread, event, goal)
            case TurnEnded() if running := self._running.pop(thread.id, None):
                if self._settings(thread).notify:
                    self._tell_of_ending(thread, event, running)

    def _note_goal(self, thread: Thread, event: GoalUpdated, goal: Goal) -> None:
        """A goal's end is told at its turn's end, when the files and the last answer are there."""
        is_clients_wish = not (event.turn_id or goal.reason)
        has_ended = event.status_changed and goal.status != "active" and not is_clients_wish
        if running := self._running.get(thread.id):
            if has_ended or goal.status == "active":
                running.goal = goal
            elif event.status_changed:
                running.goal = None
        elif has_ended:
            self._send(thread, notices.goal_ended(thread, goal, None))

    def _tell_of_ending(self, thread: Thread, ending: TurnEnded, running: _RunningTurn) -> None:
        turn = thread.pump.live.turn(ending.turn_id)
        goal = running.goal or thread.state.agenda.active_goal
        if ending.status == "completed" and running.is_regular and notices.is_models_turn(turn):
            self._send(thread, notices.turn_complete(thread, turn, self._client_of(thread), goal))
        if goal and goal.status != "active":  # whose reason is the turn's error, if there is one
            self._send(thread, notices.goal_ended(thread, goal, turn))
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
