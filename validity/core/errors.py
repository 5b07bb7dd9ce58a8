"""The one exception that means "the request is wrong", as opposed to "kscout is"."""


class InputError(ValueError):
    """Bad data or settings. The message names the cause and the remedy.

    `private` holds cell values. It is left out of `str(error)`, which may reach a Prefect
    server, and is shown only on the user's own terminal.
    """

    def __init__(self, message: str, private: str = "") -> None:
        super().__init__(message)
        self.private = private


def check_width(n_columns: int, expected: int) -> None:
    """Refuse rows of another width than a model was fitted on."""
    if n_columns != expected:
        raise InputError(f"X has {n_columns} columns, but the clusters were found in {expected}.")
