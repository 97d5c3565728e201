"""Expected failures. Each message names the input, the cause and the remedy."""


class YoloEdgeError(Exception):
    """Base of every failure that the user can put right."""


class UnavailableError(YoloEdgeError):
    """A back end, device or precision cannot run here; `auto` moves on to the next."""


class CheckFailedError(YoloEdgeError):
    """A graph or engine ran, but its answers differ from the reference model's."""
