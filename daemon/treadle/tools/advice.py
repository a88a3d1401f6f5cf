"""What a model is told beside a command's output, when the host had a hand in how it went."""

import re

from treadle.sandbox import landlock
from treadle.sandbox.boundary import Boundary
from treadle_core.values.settings import ApprovalPolicy

LEFT_RUNNING = (
    "What this command left running in the background was ended when it exited. To keep a server"
    " running, start it as a command of its own, without `&` or nohup, and with a short"
    " yield_time_ms."
)
PATCH_NOT_TAKEN = (
    "apply_patch works only at the start of a command, with the patch as a here-document. Use it"
    " that way, or use your tools for editing files."
)

_NO_WRITING = re.compile(r"read-?only (file ?system|database)|\bEROFS\b", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"(could not|couldn't|failed to|unable to|failure) resolv|failure in name resolution"
    r"|name or service not known|network is unreachable|no such host|dns error"
    r"|\b(ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b|connection refused"
    r"|(failed to|could not|couldn't) connect",
    re.IGNORECASE,
)
_NOT_PERMITTED = re.compile(r"operation not permitted|\bEPERM\b|no new privileges", re.IGNORECASE)
_NO_PATCH_PROGRAM = re.compile(r"apply_?patch: (command )?not found|not found: apply_?patch")

# Here-documents, quotations, escapes and comments, in which `&` starts nothing.
_NOT_SYNTAX = re.compile(
    r"""<<-?[ \t]*['"]?(\w+)['"]?([^\n]*)\n.*?(?:^\s*\1$|\Z)|'[^']*'|"(?:\\.|[^"\\])*"|\\."""
    r"|(?<!\S)#[^\n]*|\(\([^()]*\)\)",
    re.DOTALL | re.MULTILINE,
)
_AMPERSAND = re.compile(r"(?<![&<>|;])&(?![&>])")
_TIDYING = re.compile(
    r"(^|[;&|({\n]|\b(do|then|else|xargs|sudo)\b)[ \t]*(wait|p?kill|killall|fg)\b"
)
_MASKING = re.compile(r"[|;\n]")
_LAST_WORDS_CHARACTERS = 2000


def starts_a_job_and_leaves(command: str) -> bool:
    """Judged by the text, for a sandbox: that ends with all in it before anyone can look."""
    *before, last = _AMPERSAND.split(_syntax_of(command))
    return bool(before) and not _TIDYING.search(last)


def may_have_failed(command: str, exit_code: int | None, output: str) -> str:
    """The output that may tell of a failure, which `| tail` or `; echo` hides from the code."""
    if exit_code:
        return output
    return output[-_LAST_WORDS_CHARACTERS:] if _MASKING.search(_syntax_of(command).strip()) else ""


def _syntax_of(command: str) -> str:
    return _NOT_SYNTAX.sub(lambda found: f"{found[2]}\n" if found[1] else " ", command)


def tried_to_patch(output: str) -> bool:
    return bool(_NO_PATCH_PROGRAM.search(output))


def on_sandbox(output: str, boundary: Boundary, policy: ApprovalPolicy) -> str | None:
    """For a sandboxed command that failed, if its output reads as the sandbox's doing."""
    if _NO_WRITING.search(output):
        roots = sorted(path for path, access in boundary.rules.items() if access == "write")
        cause = f"it can write only in {', '.join(roots)}" if roots else "it cannot write files"
        cause += ", and not in .git" if roots and ".git" in output else ""
    elif not boundary.network and _NO_NETWORK.search(output):
        reach = f"only {', '.join(map(str, boundary.hosts))}" if boundary.hosts else "no network"
        cause = f"it has {reach}, apart from the servers that this thread's commands run"
        cause += "" if policy == "never" else " (request_permissions can add single hosts)"
    elif _NOT_PERMITTED.search(output):
        whose = "" if isinstance(landlock.restriction(), str) else "other programs' "
        cause = f"it cannot gain privileges or use {whose}Unix sockets"
    else:
        return None
    instead = (
        "No more access can be granted, so work within that or tell the user what you need."
        if policy == "never"
        else 'If it is needed, run it again with sandbox_permissions "require_escalated" and a'
        " justification."
    )
    return f"The sandbox is the likely cause of that error: a command in {cause}. {instead}"
