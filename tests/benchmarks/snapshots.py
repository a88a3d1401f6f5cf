"""What snapshots add to a turn that runs a command, in a repository of 20,000 files."""

import subprocess
from statistics import median

import psutil

from bench import fresh_server, run, table
from client import check, now, shell_prompt

FILES, FILES_IN_A_FOLDER = 20_000, 20
ROUNDS = 9
MAX_ADDED_MS = 300
COMMANDS = {"changes nothing": "true", "changes a file": "echo more >> 0/0/{}.py"}


def fill(folder):
    for number in range(FILES):
        inner = number // FILES_IN_A_FOLDER
        path = folder / str(inner // 25) / str(inner) / f"{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{number}_{line} = {line}\n" for line in range(100)))
    (folder / ".gitignore").write_text("*.pyc\nbuild/\n")
    git = "git", "-c", "user.name=b", "-c", "user.email=b@example.org", "-c", "gc.auto=0"
    for words in (("init", "-q"), ("add", "."), ("commit", "-qm", "all")):
        subprocess.run([*git, *words], cwd=folder, check=True)


def cpu_seconds(server):
    """With that of the Git processes that the daemon has run."""
    return sum(psutil.Process(server.process.pid).cpu_times()[:4])


async def turn(server, client, thread, command):
    """Its time and its CPU time, in ms."""
    began, cpu = now(), cpu_seconds(server)
    await (await client.start_turn(thread, shell_prompt(command))).finish("ran")
    return (now() - began) * 1e3, (cpu_seconds(server) - cpu) * 1e3


async def main():
    async with fresh_server() as server:
        fill(server.work)
        client = await server.start()
        on = await client.start_thread()
        started = await client.call(
            "thread/start",
            sandbox="danger-full-access",
            approvalPolicy="never",
            config={"snapshots.enabled": False},
        )
        off = started["thread"]["id"]
        await turn(server, client, off, "true")
        table(("added by snapshots to", "ms", "CPU ms"))
        table(("  the first turn", *await turn(server, client, on, "true")))
        added = []
        for label, command in COMMANDS.items():
            differences = []
            for _ in range(ROUNDS):
                without = await turn(server, client, off, command.format(0))
                with_them = await turn(server, client, on, command.format(1))
                differences.append([a - b for a, b in zip(with_them, without, strict=True)])
            ms, cpu_ms = map(median, zip(*differences, strict=True))
            table((f"  a later turn that {label}, p50", ms, cpu_ms))
            added.append(ms)
        summary = (server.home / "snapshots/threads" / on / "summary.json").read_text()
        check(f'"added": {ROUNDS}' in summary, f"the changes were not recorded: {summary}")
        check(max(added) < MAX_ADDED_MS, f"snapshots add {MAX_ADDED_MS} ms or more")


run(main())
