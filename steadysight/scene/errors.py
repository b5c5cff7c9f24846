"""The one error that means "the input is wrong", as opposed to "the program is"."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message is one line that names the cause."""
