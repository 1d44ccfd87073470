"""How often the critic's predictive intervals hold fresh one-step targets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from bmarl_tf import seeds
from bmarl_tf.data.episodes import Episodes, Transitions, transitions
from bmarl_tf.data.stress import Stress
from bmarl_tf.runs import fixed
from bmarl_tf.runs.evaluation import Match, play, ratio
from bmarl_tf.runs.files import replacing
from bmarl_tf.runs.outputs import COLOURS
from bmarl_tf.runs.run import Run

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
HEADLINE = 0.9
_VALUES_PER_BATCH = 2**22


def _batches(episodes: Episodes, size: int) -> Iterator[tuple[np.ndarray, Transitions]]:
    """Every step, `size` at a time: the episode that each is from, and the transitions.

    The last batch is padded beyond the steps that it names.
    """
    steps = np.argwhere(np.any(episodes.acted, 2))
    action = np.pad(episodes.action, [[0, 0], [0, 1], [0, 0]], constant_values=-1)
    store = Episodes(*map(tf.constant, episodes._replace(action=action)))
    for at in range(0, len(steps), size):
        now = steps.take(range(at, at + size), 0, mode="clip")
        yield steps[at : at + size, 0], transitions(store, now, now + np.array([0, 1]), 0, True)


def _covered(match: Match, episodes: int, seed: int) -> Iterator[np.ndarray]:
    """[E, N, levels + 1]: each agent's targets within each interval, then all of its targets."""
    run, team, critic = match.run, match.run.team, match.run.critic

    @tf.function(jit_compile=True, autograph=False)
    def covers(batch: Transitions, seed: tf.Tensor) -> tf.Tensor:
        if role := run.config.fixed_role:
            members = team.members(role, "fixed_role")
            policy = run.policies[members.argmax()]
            batch = fixed.narrowed(batch, policy, members, seeds.split(seed)[0])
        present = batch.present[..., None]
        return tf.concat([critic.covers(batch, np.array(LEVELS), seed) & present, present], -1)

    size = min(
        max(_VALUES_PER_BATCH // (team.size * team.actions * run.config.hidden_size), 1), 512
    )
    for played, _, own_seed in play(match, episodes, seed):
        played = Stress(run.config, team, own_seed).rewarded(played)
        counts = np.zeros((len(played.reward), team.size, len(LEVELS) + 1))
        for index, (episode, batch) in enumerate(_batches(played, size)):
            within = covers(batch, tf.random.fold_in(own_seed, index)).numpy().swapaxes(0, 1)
            np.add.at(counts, episode, within[: len(episode)])
        yield counts


def calibrate(
    run: Run, episodes: int | None = None, seed: int = 0, **lineup: Any
) -> dict[str, Any]:
    """The share of Eq. 13's targets within each central interval, overall and by role.

    Rewards have the faults that the run was trained under, as its noise model is of those.
    """
    match = Match(run, **lineup)
    episodes = episodes or match.usual_episodes()
    counts = np.concatenate(list(_covered(match, episodes, seed)))[:episodes]

    def coverage(members: np.ndarray) -> dict[str, Any]:
        *within, total = counts[:, members].sum(1).T
        interval = ratio(within[LEVELS.index(HEADLINE)], total)[2]
        return {"coverage": [ratio(each, total)[0] for each in within], "interval_at_90": interval}

    return {
        "levels": list(LEVELS),
        **coverage(np.ones(run.team.size, bool)),
        "roles": dict(zip(run.team.role_names, map(coverage, run.team.membership.T), strict=True)),
        "episodes": episodes,
    }


def draw(calibration: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(4.5, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=COLOURS)
    lines = axes.plot([0, 1], [0, 1], "--", color="grey")
    for own in calibration["roles"].values():
        lines += axes.plot(calibration["levels"], np.array(own["coverage"], float), "o-", ms=4)
    legend = axes.legend(lines, ["exact", *calibration["roles"]], frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
    axes.set(xlabel="probability of the predictive interval", xlim=(0, 1), ylim=(0, 1.02))
    axes.set(ylabel="share of one-step targets within it")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    with replacing(path) as file:
        figure.savefig(file, format="png")
