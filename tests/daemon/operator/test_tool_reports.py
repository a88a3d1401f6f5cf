"""What the commands pass on to a thread's tools, and show of them."""

from harness.model import call, shell


def test_run_gives_a_shared_daemon_its_path_and_shows_a_refused_call(
    serve, treadle, model, scratch
):
    serve()
    treadle.env["PATH"] = f"{scratch}/venv/bin:{treadle.env['PATH']}"
    model.script(shell("echo $PATH", login=True), call("exec_command", "bad"))
    run = treadle("run", "go")
    assert f"Output:\n{scratch}/venv/bin:" in model.last.output("cmd")
    thread = run.stderr.split()[1]
    assert "missing field `cmd`" in run.stderr
    assert "missing field `cmd`" in treadle("show", thread).stdout


def test_a_background_command_is_shown_and_keeps_its_thread_loaded(serve, treadle, model):
    _, client = serve(thread_unload_delay_secs=0)
    model.script(shell("sleep 100", yield_time_ms=1))
    client.run_turn(thread := client.start_thread())
    client.call("thread/unsubscribe", threadId=thread)
    for shown in (treadle("status").stdout, treadle("explain", thread).stdout):
        assert "sleep 100" in shown and "a background command is running" in shown


def test_but_only_for_a_time(serve, model):
    _, client = serve(thread_unload_delay_secs=0, background_command_grace_secs=0.5)
    model.script(shell("sleep 100", yield_time_ms=1))
    client.run_turn(thread := client.start_thread())
    client.call("thread/unsubscribe", threadId=thread)
    client.wait("thread/closed", threadId=thread)
    assert client.turns(thread)[0]["items"][1]["status"] == "failed"
