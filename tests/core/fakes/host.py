"""The real manager on fake ports, in a process that a test can stop, crash and start again."""

import attrs
import trio
from trio.testing import wait_all_tasks_blocked

from core.fakes.clock import FakeClock
from core.fakes.resources import FakeResources, never
from core.fakes.store import FakeStore
from treadle_core.manager import Ports, open_manager
from treadle_core.subagents import Agents
from treadle_core.threads import ops
from treadle_core.threads.thread import Policy
from treadle_core.values.entries import user_says
from treadle_core.values.errors import StoreBusy, StoreFailure
from treadle_core.values.history import History
from treadle_core.values.items import TextInput
from treadle_core.values.records import Input
from treadle_core.values.settings import ThreadSettings

SETTINGS = ThreadSettings(model="m", model_provider="p", cwd="/work")


def say(text="hello", **options):
    return ops.SendInput(content=(TextInput(text=text),), **options)


def mail(text):
    return Input(id=text, entries=(user_says(text),))


def patched(settings, patch):
    return attrs.evolve(
        settings, **attrs.asdict(patch, recurse=False, filter=lambda _, value: value)
    )


async def passes(count):
    """Let the scheduler go round so many times."""
    for _ in range(count):
        await trio.lowlevel.checkpoint()


class Host:
    def __init__(self, nursery):
        self._nursery = nursery
        self.clock, self.resources, self.disk = FakeClock(), FakeResources(), {}
        self.heard = []  # (thread id, event or status), in the order that clients hear them
        self.on_event = lambda thread, event: None
        self.disk_is_full = self.store_is_locked = False
        self._disk_answers = None

    # The process

    async def boot(self, **policy):
        self.store = FakeStore(self.disk, self._access)
        self._stop, self._gone = trio.Event(), trio.Event()
        await self._nursery.start(self._live, Policy(continue_after_restart=True, **policy))

    async def stop(self):
        self._stop.set()
        await self._gone.wait()

    async def crash(self):
        self.store.kill()
        await self.cancel()

    async def cancel(self):
        self._process.cancel()
        await self._gone.wait()

    async def restart(self, thread, *, crash=False):
        await (self.crash() if crash else self.stop())
        await self.boot()
        return await self.manager.load(thread.id)

    def configure(self, **policy):
        self.manager.policy = attrs.evolve(self.manager.policy, **policy)

    async def _live(self, policy, task_status):
        ports = Ports(
            clock=self.clock,
            store=self.store,
            audience=self,
            patched=patched,
            open_resources=self.resources.open,
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.store.run)
            with trio.CancelScope() as self._process:
                async with open_manager(ports, policy) as self.manager:
                    task_status.started()
                    await self._stop.wait()
            nursery.cancel_scope.cancel()
        self._gone.set()

    # The disk

    def stall_disk(self):
        self._disk_answers = trio.Event()

    def release_disk(self):
        if self._disk_answers is not None:
            self._disk_answers.set()
        self.disk_is_full, self.store_is_locked, self._disk_answers = False, False, None

    async def mend_disk(self):
        self.release_disk()
        await self.store.flush()

    async def _access(self, doing):
        await trio.lowlevel.checkpoint()
        if doing == "write" and self._disk_answers is not None:
            await self._disk_answers.wait()
        if doing == "write" and self.disk_is_full:
            raise StoreFailure("the disk is full")
        if doing == "write" and self.store_is_locked:
            raise StoreBusy("the store is locked")

    # The audience

    def deliver(self, thread, event):
        self.heard.append((thread.id, event))
        self.on_event(thread, event)

    def status_changed(self, thread_id, status):
        self.heard.append((thread_id, status))

    def events(self, thread, kind=object):
        return [each for i, each in self.heard if i == thread.id and isinstance(each, kind)]

    def seen(self, thread):
        return History(self.events(thread)).turns()

    def stored(self, thread):
        return self.disk[thread.id].turns()

    def status(self, thread):
        return self.manager.tracker.status(thread.id)

    # Short cuts

    def agents_of(self, thread, max_depth=2, max_working=4):
        return Agents(
            manager=self.manager, parent=thread, max_depth=max_depth, max_working=max_working
        )

    async def new_thread(self, *, ephemeral=False, **settings):
        info = attrs.evolve(self.manager.describe_new(), ephemeral=ephemeral)
        return await self.manager.start(info, attrs.evolve(SETTINGS, **settings))

    async def send(self, thread, op="hello", *responses):
        """Submit, and let everything run that can run without time passing."""
        self.resources.script(*responses)
        turn_id = await thread.submit(say(op) if isinstance(op, str) else op)
        await wait_all_tasks_blocked()
        return turn_id

    async def occupy(self, thread):
        """Start a turn whose model never answers."""
        return await self.send(thread, "work", never())

    async def finished(self, thread):
        await thread.working.until(lambda working: not working)
        await wait_all_tasks_blocked()
        return self.seen(thread)[-1]

    def attempt(self, request, *arguments):
        """Make a request in the background. The list gets its result or its exception."""
        outcome = []

        async def run():
            try:
                outcome.append(await request(*arguments))
            except Exception as error:
                outcome.append(error)

        self._nursery.start_soon(run)
        return outcome
