"""Drives the loop in a run folder: restoring, logging and saving between rounds."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import DivergedError, EnvError, UserError
from bmarl_tf.models.policy import Policy
from bmarl_tf.runs.checkpoints import Arrays, Segment
from bmarl_tf.runs.fixed import fixed_policy
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.runs.inheritance import earlier_state, inherit
from bmarl_tf.runs.loop import Loop
from bmarl_tf.runs.metrics import Metrics
from bmarl_tf.runs.monitor import Monitor
from bmarl_tf.runs.outputs import Outputs
from bmarl_tf.runs.run import Run

_CURVE_EVERY_SECONDS = 60
_SAVE_EVERY_SECONDS = 600  # at least, as a slow environment may take hours between checkpoints


class Trainer:
    """One stretch of training, from the folder's last checkpoint. The caller holds the lock."""

    def __init__(self, folder: RunFolder, config: Config, monitor: Monitor) -> None:
        self._folder, self._config, self._monitor = folder, config, monitor
        self._started = time.perf_counter()
        self.loop = Loop(config)
        self._metrics = Metrics(self.loop.team.role_names, config.log_every)
        try:
            if config.fixed_role:
                self.loop.fix(self._fixed_policy())
            if (config.prior_from or config.weights_from) and not folder.checkpoints.episodes():
                inherit(self.loop.learner, earlier_state(config, self.loop.team))
            folder.checkpoints.restore(self._restore)
        except BaseException:
            self.loop.close()
            raise

    def run(self) -> None:
        """Trains to the end, or until the monitor says stop."""
        try:
            self._folder.write_config(self._config)
            outputs = Outputs(self._folder, self._metrics.columns, self._metrics.rows)
            with contextlib.closing(outputs):
                self._train(outputs)
        except DivergedError as error:
            raise DivergedError(f"{error}. {self._what_is_kept()}") from None
        except EnvError as error:
            # It came before the round changed anything, so what was learned is whole.
            self._save()
            raise EnvError(f"{error}\n{self._what_is_kept()}") from None
        except OSError as error:
            where = error.filename or self._folder.path
            raise UserError(f"{where}: {error.strerror}. {self._what_is_kept()}") from None
        except tf.errors.ResourceExhaustedError as error:
            cause = error.message.splitlines()[0]
            raise UserError(f"out of memory or disk: {cause}. {self._what_is_kept()}") from None
        finally:
            self.loop.close()

    def state(self) -> Arrays:
        return self.loop.state() | self._metrics.state() | {"seconds": np.array(self._seconds())}

    def _train(self, outputs: Outputs) -> None:
        config, loop, metrics = self._config, self.loop, self._metrics
        title = f"{config.algorithm} on {config.env_name}, seed {config.seed}"
        self._monitor.start(self._folder.path, loop.episode, config.total_episodes)
        drawn = saved = time.perf_counter()
        while loop.episode < config.total_episodes and not self._monitor.should_stop():
            records = loop.round()
            with loop.timing("logging"):
                outputs.append(metrics.add(records, self._seconds()))
                row = (
                    dict(zip(metrics.columns, metrics.rows[-1], strict=True))
                    if metrics.rows
                    else None
                )
                self._monitor.progress(loop.episode, row)
                if time.perf_counter() - drawn > _CURVE_EVERY_SECONDS:
                    outputs.draw_curve(title)
                    drawn = time.perf_counter()
            overdue = time.perf_counter() - saved > _SAVE_EVERY_SECONDS
            if overdue or loop.episode % config.checkpoint_every < config.num_envs:
                self._save()
                saved = time.perf_counter()
        self._save()
        if loop.episode == config.total_episodes:
            outputs.append(metrics.remainder(self._seconds()))
        outputs.draw_curve(title)

    def _save(self) -> None:
        checkpoints, loop = self._folder.checkpoints, self.loop
        if loop.episode > checkpoints.episode:
            with loop.timing("saving"):
                oldest = loop.replay.oldest
                new = loop.replay.segments(max(checkpoints.episode, oldest))
                checkpoints.save(loop.episode, self.state(), oldest, new)

    def _restore(self, state: Arrays, segments: Iterator[tuple[Segment, Arrays]]) -> None:
        self._require_fit(state)
        for (start, _), arrays in segments:
            self.loop.replay.refill(start, arrays)
        self.loop.restore(state)
        self._metrics.restore(state)
        self._started = time.perf_counter() - float(state["seconds"])

    def _require_fit(self, state: Arrays) -> None:
        if self._config.outside:
            Team.from_json(str(state["team"])).require_fit(self.loop.team, self._folder.path)

    def _fixed_policy(self) -> Policy:
        team, checkpoints = self.loop.team, self._folder.checkpoints
        if checkpoints.episodes():
            self._require_fit(state := checkpoints.newest_state())
            return fixed_policy(state, team)
        folder = RunFolder(self._config.fixed_from)
        run = Run(folder.path, folder.config(), folder.checkpoints.newest_state())
        run.team.require_fit(team, run.path)
        return run.policies[team.members(self._config.fixed_role, "fixed_role").argmax()]

    def _seconds(self) -> float:
        return time.perf_counter() - self._started

    def _what_is_kept(self) -> str:
        if episode := self._folder.checkpoints.episode:
            return f"The checkpoint of episode {episode} in {self._folder.path} is kept."
        return "No checkpoint had been saved yet."
