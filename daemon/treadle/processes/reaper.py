"""Ends our children should the daemon die without doing so itself.

The reaper is a shell that reads session ids from a pipe. However the daemon dies, the pipe closes,
and the reaper kills the sessions that it was not told to forget. It then removes the empty
folders that stood in for protected ones in their workspaces.

A child runs before its id is known, and the daemon may die in between. So the reaper is first told
a mark that the child will be born with: a random value of a resource limit that Linux does not
enforce. Unlike a variable or a descriptor, that is there from the fork on, and in nobody's way.
"""

import contextlib
import os
import resource
import secrets
import subprocess

import attrs
import trio

EXIT_GRACE_SECONDS = 2
RLIMIT_LOCKS = 10  # which Python does not name

# Several passes, as a process may fork between being listed and being killed.
_SCRIPT = """
trap '' HUP INT TERM
daemons_session=$1 sessions=' ' mark= placeholders=
while read -r change id; do
    case $change in
        mark) mark=$id ;;
        placeholder) placeholders="$id
$placeholders" ;;
        +) sessions="$sessions$id " mark= ;;
        -) sessions="${sessions%% $id *} ${sessions#* $id }" ;;
    esac
done
[ "$mark" ] && for limits in $(grep -l "^Max file locks  *$mark " /proc/[0-9]*/limits); do
    read -r stat < "${limits%limits}stat" || continue
    set -- ${stat##*) }
    [ "$4" = "$daemons_session" ] || sessions="$sessions$4 "
done
[ "$sessions" = ' ' ] && exit
for id in $sessions; do kill -s KILL -- "-$id"; done
for pass in 1 2 3; do
    for process in /proc/[0-9]*; do
        read -r stat < "$process/stat" || continue
        set -- ${stat##*) }
        case $sessions in *" $4 "*) kill -s KILL "${process#/proc/}" ;; esac
    done
done
[ "$placeholders" ] && sleep 0.2 && printf %s "$placeholders" | while read -r path; do
    [ -k "$path" ] && flock --nonblock "$path" rmdir "$path"
done
"""


@attrs.define(eq=False)
class Reaper:
    _sessions: set[int] = attrs.field(factory=set, init=False)
    _placeholders: set[str] = attrs.field(factory=set, init=False)  # that this shell knows of
    _shell: subprocess.Popen[bytes] | None = attrs.field(default=None, init=False)

    def expect_child(self) -> None:
        """Call this just before starting one, and `watch` just after."""
        self._keep_running()
        mark = 2**61 + secrets.randbits(61)
        with contextlib.suppress(ValueError):  # a hard limit leaves no room for a mark
            resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
        self._tell("mark", mark)

    def watch(self, session: int) -> None:
        self._sessions.add(session)
        self._tell("+", session)

    def watch_placeholder(self, path: str) -> None:
        self._keep_running()
        if path not in self._placeholders and path.isprintable():
            self._placeholders.add(path)
            self._tell("placeholder", path)

    def forget(self, session: int) -> None:
        """Call this before the session's id is free for another process to take."""
        self._sessions.remove(session)
        self._tell("-", session)

    async def aclose(self) -> None:
        if self._shell is None or self._shell.poll() is not None:
            self._hang_up()
            return
        pidfd = os.pidfd_open(self._shell.pid)
        self._hang_up()
        with trio.move_on_after(EXIT_GRACE_SECONDS, shield=True):
            await trio.lowlevel.wait_readable(pidfd)
        os.close(pidfd)
        self._shell.poll()

    def _keep_running(self) -> None:
        if self._shell is not None and self._shell.poll() is None:
            return
        self._hang_up()
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "treadle-reaper", str(os.getsid(0))],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={},
            start_new_session=True,
        )
        self._placeholders.clear()
        for session in self._sessions:
            self._tell("+", session)

    def _tell(self, change: str, subject: int | str) -> None:
        assert self._shell is not None and self._shell.stdin is not None
        # Someone killed the reaper. The next one is told everything.
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._shell.stdin.write(os.fsencode(f"{change} {subject}\n"))

    def _hang_up(self) -> None:
        if self._shell is not None and self._shell.stdin is not None:
            self._shell.stdin.close()
