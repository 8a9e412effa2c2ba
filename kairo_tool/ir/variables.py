"""The variables that a program's sizes are written in. The plan sets them."""

SAMPLES = "samples"
"""The length of the first input stream, or else the caller's `samples`."""

GROUP = "$group"
"""The length of the last batch axis."""

OFFENCE = "$offence"
"""What a check has found, from which the sizes in its message are computed."""
NO_OFFENCE = -1


def axis_variable(name: str, axis: int) -> str:
    """An input's size; for a stream, its length so far."""
    return f"{name}.{axis}"


def param_variable(name: str) -> str:
    """An i32 param's value."""
    return f"{name}.value"
