"""The settings that comparisons have in common."""

from exactpost.errors import InputError

MOST_STEPS = 1_000_000


def require_alpha(alpha: float) -> None:
    if not 0 < alpha < 0.5:
        raise InputError(f"alpha must lie between 0 and 0.5, not {alpha}")


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be between 0 and {2**32 - 1}, not {seed}")


def require_lengths(draws: int, tune: int) -> None:
    for name, steps, least in (("draws", draws, 1), ("tune", tune, 0)):
        if not least <= steps <= MOST_STEPS:
            raise InputError(f"{name} must be from {least} to {MOST_STEPS:,} a chain, not {steps}")
