"""The rows of the tables: each task, its budget, and the figures to hold it against."""

from typing import Any, NamedTuple

TEAM, EACH, WON = "team_reward_per_episode", "reward_per_episode", "info_won"


class Task(NamedTuple):
    name: str
    settings: dict[str, Any]  # the environment, the budget, and for partial sight the memory
    score: str = TEAM
    target: float | None = None  # for the mean of the default learner's seeds
    published: float | None = None


def _foraging(name: str, steps: float, published: float) -> Task:
    """`published` is the better of QMIX and MAPPO in Papoudakis et al. 2021."""
    settings = {"env": f"Foraging-{name}-v1", "steps": steps}
    settings |= {"memory": "gru"} if name.startswith("2s") else {}
    return Task(name, settings, TEAM, round(published - 0.02, 2), published)


def _warehouse(
    name: str, steps: float, target: float | None = None, published: float | None = None
) -> Task:
    return Task(name, {"env": f"rware-{name}-v2", "steps": steps}, TEAM, target, published)


def _smax(name: str, steps: float, target: float | None = None) -> Task:
    return Task(name, {"env": "smax", "env_kwargs": {"map": name}, "steps": steps}, WON, target)


def _jaxmarl(name: str, steps: float) -> Task:
    return Task(name, {"env": "jaxmarl:make", "env_kwargs": {"env_id": name}, "steps": steps}, EACH)


FORAGING = [
    _foraging("8x8-2p-2f-coop", 1e6, 1.00),
    _foraging("2s-8x8-2p-2f-coop", 2e6, 1.00),
    _foraging("10x10-3p-3f", 2e6, 0.99),
    _foraging("2s-10x10-3p-3f", 1.5e6, 0.90),
    _foraging("15x15-3p-5f", 4e6, 0.77),
    _foraging("15x15-4p-3f", 2e6, 0.96),
    _foraging("15x15-4p-5f", 2e6, 0.70),
]
WAREHOUSE = [
    _warehouse("tiny-2ag", 2e6, 16),
    _warehouse("tiny-4ag", 1e6, 42, 42),  # EPyMARL's MAPPO, read off a plot of Mava's
    _warehouse("small-2ag", 2e6, 6),
    _warehouse("small-4ag", 5e6, 27),
]
SMAX = [_smax("2s3z", 450_000, 0.9), _smax("3s5z", 1e6), _smax("5m_vs_6m", 5e6)]
TABLE = [*FORAGING, *WAREHOUSE, *SMAX]

QMIX_STEPS = 2e6
# QMIX's published returns after as many steps.
QMIX = {"8x8-2p-2f-coop": 0.96, "2s-8x8-2p-2f-coop": 1.00, "10x10-3p-3f": 0.84}

BUNDLED = [
    Task(name, {"env": name, "steps": 400_000}, "reward_per_step")
    for name in ("rover_tower", "cooperative_communication", "cooperative_navigation")
]
# No default was chosen with these in view, before their first run.
OTHERS = [
    Task("CartPole-v1", {"env": "gymnasium:CartPole-v1", "steps": 150_000}, EACH),
    Task(
        "simple_speaker_listener_v4",
        {"env": "mpe2.simple_speaker_listener_v4:parallel_env", "steps": 200_000},
        EACH,
    ),
    _warehouse("medium-4ag-hard", 1.5e6),
    _jaxmarl("overcooked", 1e6),
    _jaxmarl("hanabi", 1e6),
]
