"""The scores in docs/results.md: seeds 0 to 4 of each run, one run per core.

python -m benchmarks.scores [fast] [opponents] [ingredients] [pairs] [scenarios]
"""

from collections.abc import Iterator

import numpy as np

import mpe_envs
from benchmarks import machine, records
from benchmarks.envs import episodes_of
from bmarl_tf import runtime

SEEDS = range(5)
PAPER_SCORE = 4.61
HEADER = [*(f"seed {seed}" for seed in SEEDS), "mean"]
ROVER, COMMUNICATION = "--flagfile=rover_fast.flags", "--flagfile=communication_fast.flags"
UNGUARDED = "--tune_prior=false --count_once=false"
LONG_ROVER = f"{ROVER} --episodes=10000"
LEFT_OUT = {
    "learned weights": "--learned_weights=false",
    "one network per role": "--share_roles=false",
    "forgetting": "--forgetting=0",
    "self-tuned noise": "--tune_noise=false",
    "usage bonus": "--usage_bonus=0",
    "shrinking steps": "--decay_updates=0",
    "the posterior": "--head=point",
}
# There is one other agent to weigh, and one agent per role.
IDLE_WITH_TWO_AGENTS = ("learned weights", "one network per role")


def _records(flags: str) -> list[records.Record]:
    return records.records(flags, SEEDS)


def _scores(flags: str, episode: int | None = None) -> np.ndarray:
    return records.scores(flags, SEEDS, episode)


def _episodes_to_paper_score(flags: str) -> np.ndarray:
    return records.episodes_to(PAPER_SCORE, flags, SEEDS)


def fast(targets: machine.Targets) -> None:
    rover, communication = _scores(LONG_ROVER), _scores(COMMUNICATION)
    episodes = _episodes_to_paper_score(LONG_ROVER)
    machine.table(
        ["last 1,000 episodes", *HEADER],
        [
            records.row("`rover_fast.flags`", _scores(LONG_ROVER, 3000)),
            records.row("`communication_fast.flags`", communication),
        ],
    )
    targets.under("Rover Tower: episodes to the score, median", np.median(episodes), 3001)
    targets.under("Rover Tower: episodes to the score, worst", episodes.max(), 5001)
    targets.at_least("Rover Tower at 10,000: mean", rover.mean(), 5.0)
    targets.at_least("Rover Tower at 10,000: worst", rover.min(), 4.9)
    targets.at_least("Cooperative Communication: mean", communication.mean(), -0.27)
    targets.at_least("Cooperative Communication: worst", communication.min(), -0.3)


def opponents(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for preset in ("predator_prey.flags", "predator_prey_fast.flags"):
            runs = _records(f"--flagfile={preset}")
            for role in ("predator", "prey"):
                trained, random = (
                    [r["random"][k]["roles"][role] for r in runs] for k in ("", role)
                )
                for name, results in {"trained": trained, "random": random}.items():
                    scores = np.array([result["reward_per_step"] for result in results])
                    yield records.row(f"`{preset}`, {name} {role}", scores)
                lead = min(
                    (ours["reward_per_step"] - theirs["reward_per_step"])
                    / np.hypot(ours["standard_error"], theirs["standard_error"])
                    for ours, theirs in zip(trained, random, strict=True)
                )
                targets.at_least(f"{preset}: least lead of {role}, in standard errors", lead, 5)

    machine.table(["against the trained opponent", *HEADER], rows())


def ingredients(_: machine.Targets) -> None:
    def spread(scores: np.ndarray, digits: int) -> str:
        return f"{scores.mean():.{digits}f} ({scores.min():.{digits}f})"

    def row(name: str, flags: str) -> list[str]:
        rover = f"{ROVER} {UNGUARDED} {flags}"
        median = np.median(_episodes_to_paper_score(rover))
        reached = f"{median:,.0f}" if np.isfinite(median) else "over 3,000"
        idle = name in IDLE_WITH_TWO_AGENTS
        talk = "no effect" if idle else spread(_scores(f"{COMMUNICATION} {UNGUARDED} {flags}"), 3)
        return [name, flags and f"`{flags}`", reached, spread(_scores(rover), 2), talk]

    machine.table(
        ["left out", "flags", f"episodes to {PAPER_SCORE}", "Rover Tower", "Communication"],
        (row(name, flags) for name, flags in {"nothing": "", **LEFT_OUT}.items()),
    )


def pairs(targets: machine.Targets) -> None:
    scores = _scores(f'{ROVER} --env_kwargs={{"pairs":16}}')
    machine.table(["last 1,000 episodes", *HEADER], [records.row("16 pairs", scores)])
    targets.at_least("16 pairs: worst", scores.min(), 4.0)


def random_scores(name: str) -> dict[str, float]:
    """Each role's reward per step over 100,000 episodes in which all act uniformly at random."""
    runtime.silence()
    env = mpe_envs.make(name, 10_000)
    play, (_, actions) = episodes_of(env)
    rewards = np.mean([np.mean(play(np.array([0, i]), actions)[2], (0, 1)) for i in range(10)], 0)
    return {role: float(rewards[np.equal(env.roles, role)].mean()) for role in env.roles}


def scenarios(_: machine.Targets) -> None:
    machine.table(
        ["random policy", "role", "reward per step"],
        (
            [name, role, f"{score:.2f}"]
            for name in mpe_envs.scenario_names()
            for role, score in machine.isolated("benchmarks.scores:random_scores", name).items()
        ),
    )
    scores = _scores(f"{COMMUNICATION} --env=cooperative_navigation")
    machine.table(["last 1,000 episodes", *HEADER], [records.row("Cooperative Navigation", scores)])


if __name__ == "__main__":
    machine.main(__doc__, fast, opponents, ingredients, pairs, scenarios)
