import itertools

import trio


class FakeClock:
    """Wall time that follows Trio's, and ids that count up."""

    def __init__(self):
        self._numbers = itertools.count(1)

    def now_ms(self):
        return round(trio.current_time() * 1000)

    def new_id(self):
        return f"id{next(self._numbers)}"
