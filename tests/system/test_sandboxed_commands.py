"""Sandboxed commands that take real time, or come in numbers."""

from harness.model import shell


def test_a_sandboxed_command_outlives_trios_idle_worker_threads(client, model):
    """They exit after ten seconds, and would take along a sandbox that one of them had started."""
    model.script(shell("sleep 10.5; echo alive"))
    client.run_turn(client.start_thread(sandbox="read-only"))

    assert model.last.output("cmd") == "Exit code: 0\nOutput:\nalive\n"


def test_a_thread_runs_64_commands_at_most_and_lists_them_a_page_at_a_time(server, model):
    client = server.connect(experimentalApi=True)
    thread = client.start_thread(sandbox="read-only")
    names = [f"sleeper-{number}" for number in range(66)]
    model.script([step for name in names for step in shell("sleep 100", name, yield_time_ms=1)])
    client.run_turn(thread)
    pages = client.pages("thread/backgroundTerminals/list", threadId=thread, limit=30)

    assert sum("64 commands are running" in model.last.output(name) for name in names) == 2
    assert [len(page) for page in pages] == [30, 30, 4]
    assert len({each["processId"] for page in pages for each in page}) == 64

    client.call("thread/backgroundTerminals/clean", threadId=thread)
    model.script(shell("true"))
    client.run_turn(thread)
    assert "Exit code: 0" in model.last.output("cmd")
