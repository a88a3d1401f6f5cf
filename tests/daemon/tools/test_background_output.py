"""Output that nobody waits for is read in bursts, and none of it is lost."""


def test_a_background_command_that_prints_a_lot_runs_to_its_end(agent):
    thread = agent()
    line = "until [ -e go ]; do sleep 0.05; done; seq 1000000"
    assert "Still running" in thread.runs(line, yield_time_ms=250)
    (thread.cwd / "go").touch()
    ended = thread.client.wait("item/completed", threadId=thread.id, item={"exitCode": 0})

    output = ended["item"]["aggregatedOutput"]
    assert output.startswith("1\n2\n") and output.endswith("\n999999\n1000000\n")
    assert f"{6_888_896 - 128 * 1024:,} bytes left out" in output
