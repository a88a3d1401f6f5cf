"""No turn has more access than its input asked for, and no restriction outlasts its reason."""

import pytest

from core.fakes.host import mail, say
from core.fakes.resources import never
from treadle_core.threads import ops
from treadle_core.values.errors import Refusal
from treadle_core.values.records import SettingsChanged
from treadle_core.values.settings import FullAccess, ReadOnly
from treadle_core.values.settings_patch import SettingsPatch

NARROW, WIDEN = SettingsPatch(sandbox=ReadOnly()), SettingsPatch(sandbox=FullAccess())


@pytest.fixture
async def thread(host):
    return await host.new_thread(sandbox=FullAccess())


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"patch": NARROW}, "sandbox"),
        ({"patch": SettingsPatch(approval_policy="untrusted")}, "approval policy"),
        ({"patch": SettingsPatch(cwd="/elsewhere")}, "directory"),
        ({"output_schema": {"type": "object"}}, "output schema"),
    ],
)
async def test_input_that_is_stricter_than_the_running_turn_is_refused(
    host, thread, options, named
):
    await host.occupy(thread)

    with pytest.raises(Refusal, match=named):
        await thread.submit(say(**options))

    assert thread.settings == thread.first_settings


@pytest.mark.parametrize("running", [False, True], ids=["idle", "running"])
async def test_settings_that_come_with_input_are_stored_and_announced(host, thread, running):
    if running:
        await host.occupy(thread)

    await host.send(thread, say(patch=SettingsPatch(effort="high")))

    assert [each.settings.effort for each in host.events(thread, SettingsChanged)] == ["high"]
    assert host.disk[thread.id].settings.effort == "high"


async def test_a_sub_agent_is_freed_with_its_parent(host, resources, thread):
    child = await host.agents_of(thread).spawn(mail("task"), thread.settings)
    await host.finished(child)

    for patch in (NARROW, WIDEN):
        await thread.submit(ops.ChangeSettings(patch))
        await host.send(child)

        assert resources.settings_used[-1].sandbox == patch.sandbox


async def test_mail_does_not_join_a_turn_with_more_access_than_is_now_allowed(
    host, resources, thread
):
    agents = host.agents_of(thread)
    resources.script(never())
    child = await agents.spawn(mail("task"), thread.settings)
    await child.agent_status.until(lambda status: status.status == "running")
    await thread.submit(ops.ChangeSettings(NARROW))

    with pytest.raises(Refusal, match="more access"):
        await agents.send(child.id, mail("more"))
