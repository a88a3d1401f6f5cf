AT_WORK = "the thread is at work; wait, or stop it with `treadle interrupt`"


class ChangeError(Exception):
    """The message is for the user, and says what to do next where there is something to do."""
