"""Plays a batch of whole episodes of a bundled scenario, as one compiled loop."""

import tensorflow as tf

import mpe_envs
from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.data.stress import Stress
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.models import categorical
from bmarl_tf.models.policy import Behaviour
from mpe_envs.env import BatchedEnv, TimeStep


def make_env(config: Config, batch_size: int) -> BatchedEnv:
    try:
        return mpe_envs.make(config.env_name, batch_size, **config.env_kwargs)
    except (TypeError, ValueError) as error:
        raise UserError(f"env_kwargs: {error}") from None


def team_of(env: BatchedEnv) -> Team:
    return Team.plain(env.agents, env.roles, env.obs_dims, env.n_actions, env.episode_length)


def rollout(
    env: BatchedEnv, behaviour: Behaviour, seed: tf.Tensor, stress: Stress
) -> tuple[Episodes, tf.Tensor]:
    """One episode per world, and the behaviour's entropy at each step, [E, T, N]."""
    team, batch, steps = team_of(env), env.batch_size, env.episode_length
    reset_seed, action_seed = seeds.split(seed)
    legal = tf.tile(team.real_actions[..., None], [1, 1, batch])
    uniform = tf.random.stateless_uniform([steps, team.size, batch], action_seed)
    blank = tf.zeros([team.size, behaviour.memory_size, batch])

    def noisy(timestep: TimeStep, step: tf.Tensor | int) -> TimeStep:
        return timestep._replace(observation=stress.observed(timestep.observation, step))

    def play(carry: tuple, now: tuple) -> tuple:
        (step, uniform), (memory, state, timestep, _, _) = now, carry
        observation = tf.transpose(timestep.observation, [1, 2, 0])
        log_policy, memory = behaviour(observation, legal, memory)
        action = tf.transpose(categorical.sample(log_policy, uniform))
        entropy = tf.transpose(categorical.entropy(log_policy))
        state, timestep = env.step(state, stress.executed(action, team.real_actions, step))
        return memory, state, noisy(timestep, step + 1), action, entropy

    state, first = env.reset(reset_seed)
    first = noisy(first, 0)
    nothing = tf.zeros([batch, team.size], tf.int32), tf.zeros([batch, team.size])
    _, _, *played = tf.scan(play, (tf.range(steps), uniform), (blank, state, first, *nothing))
    timesteps, action, entropy = tf.nest.map_structure(
        lambda by_step: tf.transpose(by_step, [1, 0, *range(2, by_step.shape.rank)]), played
    )
    specs = Episodes.specs(team, batch, steps)
    episodes = Episodes(
        observation=tf.concat([first.observation[:, None], timesteps.observation], axis=1),
        legal=tf.broadcast_to(team.real_actions, specs.legal.shape),
        action=tf.cast(action, tf.int64),
        reward=timesteps.reward,
        terminated=tf.broadcast_to(timesteps.terminated[..., None], specs.terminated.shape),
    )
    return episodes, entropy
