"""The two settings that every comparison takes."""

from exactpost.errors import InputError


def require_alpha(alpha: float) -> None:
    if not 0 < alpha < 0.5:
        raise InputError(f"alpha must lie between 0 and 0.5, not {alpha}")


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be between 0 and {2**32 - 1}, not {seed}")
