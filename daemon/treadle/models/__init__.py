"""The Model port: three wire formats over one HTTP and error layer.

`providers` is the way in. `model` hands each request to a `negotiation`, which fits it to the
model's `quirks` and changes it for as long as it is refused. Each `attempt` goes through a format
(`responses`, `chat` or `anthropic`), which does no I/O, to `http`. Whatever goes wrong is put into
words by `failures` and `endings`.
"""
