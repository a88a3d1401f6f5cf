"""A turn as a person sees it: the answer on standard output, and all else on standard error."""

import itertools
import sys

from treadle.cli import format_items, terminal
from treadle.cli.client import Object
from treadle.cli.terminal import Styled, remark, say_json, write
from treadle.cli.watch import TICK, Watch

DIFF_LINES_SHOWN = 40


class Screen:
    def __init__(self, watch: Watch, *, as_json: bool = False, answers: bool = True) -> None:
        """Without `answers`, standard output is left alone."""
        self._watch = watch
        self._as_json = as_json
        self._answers = answers and not as_json
        self._mid_line = False
        self._streamed: set[str] = set()

    def hear(self, method: str, params: Object) -> None:
        """Every notification, also one that is not to be shown."""
        if self._as_json and method != TICK:
            say_json({"method": method, "params": params})

    def show(self, method: str, params: Object) -> None:
        item, speaker = params.get("item") or {}, self._watch.speaker(params)
        if method == "item/agentMessage/delta" and not speaker:
            self.stream(params["itemId"], params["delta"])
        elif method == "item/started":
            self.begin(item, speaker)
        elif method == "item/completed":
            self.end(item, speaker)
        elif method == "warning":
            self.remark(speaker + params["message"], "yellow")
        elif method == "error" and params["willRetry"]:
            self.remark(speaker + params["error"]["message"], "yellow")

    def begin(self, item: Object, speaker: str = "") -> None:
        if doing := format_items.activity(item):
            self.remark(speaker + doing, "cyan")
        elif item["type"] == "agentMessage" and not speaker:
            self.end_line()

    def stream(self, item_id: str, text: str) -> None:
        self._streamed.add(item_id)
        self.put(text)

    def end(self, item: Object, speaker: str = "") -> None:
        if item["type"] in ("agentMessage", "plan"):
            if not speaker:
                self.put("" if item["id"] in self._streamed else item["text"])
                self.end_line()
        elif mishap := format_items.mishap(item):
            self.remark(f"{speaker}  {mishap}", "red")
        elif item["type"] == "fileChange" and sys.stderr.isatty():
            lines = format_items.diff_lines(item["changes"])
            for line in itertools.islice(lines, DIFF_LINES_SHOWN):
                self.remark(f"  {line.text}", line.style)
            if next(lines, None):
                self.remark("    …", "dim")

    def put(self, text: str) -> None:
        if text and self._answers:
            write(text)
            self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        terminal.show_passing("")
        if self._mid_line:
            self.put("\n")

    def remark(self, text: str, style: str) -> None:
        if not self._as_json:
            self.end_line()
            remark(Styled(text, style))
