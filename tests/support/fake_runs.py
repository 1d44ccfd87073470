"""Run folders with known curves, written without training."""

import csv
import json

import numpy as np

from bmarl_tf import Config
from bmarl_tf.storage.folder import RunFolder


def _row(rewards, lengths, roles, extra, old):
    """The figures of some episodes. Each role has one agent."""
    returns = rewards * lengths[:, None]

    def by_role(name, values):
        return {f"{name}_{role}": value for role, value in zip(roles, values, strict=True)}

    row = {"reward_per_step": returns.mean(1).sum() / lengths.sum()}
    row |= by_role("reward_per_step", returns.sum(0) / lengths.sum())
    row |= {"reward_std": rewards.mean(1).std(), "entropy": 1}
    row |= by_role("reward_std", rewards.std(0))
    row |= {"critic_loss": 1, "actor_loss": 1, "posterior_std": np.nan}
    if old:
        return row
    row |= {"reward_per_episode": returns.mean()} | by_role("reward_per_episode", returns.mean(0))
    row |= {"return_std": returns.mean(1).std()} | by_role("return_std", returns.std(0))
    row |= {"team_reward_per_episode": returns.sum(1).mean(), "episode_length": lengths.mean()}
    return row | {name: values.mean() for name, values in extra.items()}


def write(path, rewards, roles=("a",), lengths=25, extra=None, old=False, taken=0, **settings):
    """`rewards` is [episodes] or [episodes, roles], per step. The settings are not checked.

    `extra` holds more columns, with a value per episode. An `old` run has no returns. `taken` is
    the steps at the last checkpoint, if episodes were in flight.
    """
    rewards = np.reshape(rewards, (-1, len(roles))).astype(float)
    lengths = np.broadcast_to(lengths, len(rewards))
    usual = {
        k: v
        for k, v in Config(algorithm="bmarl").stored().items()
        if k not in ("episodes", "steps")
    }
    settings = usual | ({} if "steps" in settings else {"episodes": len(rewards)}) | settings
    path.mkdir(parents=True)
    folder = RunFolder(path)
    folder.write_config(Config(algorithm="bmarl"))
    record = json.loads(folder.record.read_text()) | {"settings": settings}
    record["reached"] = {"episodes": len(rewards), "steps": taken or int(lengths.sum())}
    folder.record.write_text(json.dumps(record))

    rows = []
    for start in range(0, len(rewards), settings["log_every"]):
        end = min(start + settings["log_every"], len(rewards))
        own = {name: np.asarray(values)[start:end] for name, values in (extra or {}).items()}
        figures = _row(rewards[start:end], lengths[start:end], roles, own, old)
        counts = {"episode": end, "env_steps": lengths[:end].sum(), "seconds": end / 50}
        rows.append(counts | {k: "" if np.isnan(v) else f"{v:.7g}" for k, v in figures.items()})
    if rows:
        with folder.metrics.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    return folder
