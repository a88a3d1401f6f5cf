"""The Model port: three wire formats over one HTTP and error layer.

`providers` is the way in. A request goes from `model` through a format (`responses`, `chat` or
`anthropic`), which does no I/O, to `http`. Whatever goes wrong is put into words by `failures`.
"""
