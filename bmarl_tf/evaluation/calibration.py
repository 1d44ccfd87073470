"""How often the critic's predictive intervals hold fresh targets."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bmarl_tf import inheritance
from bmarl_tf.evaluation.arena import Arena
from bmarl_tf.evaluation.match import Match
from bmarl_tf.evaluation.scores import ratio
from bmarl_tf.seeds import Purpose
from bmarl_tf.storage.figures import COLOURS, save_png

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
HEADLINE = 0.9


def _covered(match: Match, episodes: int, seed: int) -> np.ndarray:
    """[episodes, N, levels + 1]: each agent's targets within each interval, then all of them."""
    run, team, critic = match.run, match.run.team, match.run.critic
    rng, counts = np.random.default_rng(seed), np.zeros((episodes, team.size, len(LEVELS) + 1))
    fixed = np.isin(team.agents, inheritance.fixed_agents(run.config, team))
    settings, rows = match.env_settings(for_critic=True), run.config.rollout_length
    with contextlib.closing(
        Arena(settings, match.policy(), episodes, run.path, fixed, rows)
    ) as arena:
        critic.require_inputs_of(arena.env.team)
        for batch in arena.batches(seed, Purpose.EVALUATE):
            for episode, errors in critic.errors(batch, rng):
                within = critic.covers(errors, np.array(LEVELS))
                np.add.at(counts, episode[episode >= 0], within[episode >= 0])
    return counts


def calibrate(match: Match, episodes: int, seed: int) -> dict[str, Any]:
    """The share of the critic's targets within each central interval, overall and by role.

    Rewards have the faults that the run was trained under, as its noise model is of those. In a
    zero-sum game the run plays itself, as it did in training, unless a role is named.
    """
    run, counts = match.run, _covered(match, episodes, seed)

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
    axes.set(ylabel="share of targets within it")
    save_png(figure, path)
