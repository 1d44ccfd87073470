"""Plays a batch of whole episodes of a bundled scenario, as one compiled loop."""

from collections.abc import Callable

import tensorflow as tf

import mpe_envs
from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes, Team
from bmarl_tf.errors import UserError
from bmarl_tf.models import categorical
from mpe_envs.env import BatchedEnv

# observation [N, obs_dim, batch], legal [N, actions, batch] -> log π [N, actions, batch]
Policy = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def make_env(config: Config, batch_size: int) -> BatchedEnv:
    try:
        return mpe_envs.make(config.env, batch_size, **config.env_kwargs)
    except (TypeError, ValueError) as error:
        raise UserError(f"env_kwargs: {error}") from None


def team_of(env: BatchedEnv) -> Team:
    return Team(
        agents=tuple(env.agents),
        roles=tuple(env.roles),
        obs_dims=tuple(env.obs_dims),
        n_actions=tuple(env.n_actions),
        episode_length=env.episode_length,
    )


def rollout(env: BatchedEnv, policy: Policy, seed: tf.Tensor) -> tuple[Episodes, tf.Tensor]:
    """One episode per world, and the policy's entropy at each step, [E, T, N]."""
    team, batch, steps = team_of(env), env.batch_size, env.episode_length
    reset_seed, action_seed = seeds.split(seed)
    legal = tf.tile(team.real_actions[..., None], [1, 1, batch])
    uniform = tf.random.stateless_uniform([steps, team.size, batch], action_seed)

    def play(carry: tuple, uniform: tf.Tensor) -> tuple:
        state, timestep, _, _ = carry
        log_policy = policy(tf.transpose(timestep.observation, [1, 2, 0]), legal)
        action = tf.transpose(categorical.sample(log_policy, uniform))
        return *env.step(state, action), action, tf.transpose(categorical.entropy(log_policy))

    state, first = env.reset(reset_seed)
    start = (state, first, tf.zeros([batch, team.size], tf.int32), tf.zeros([batch, team.size]))
    _, *played = tf.scan(play, uniform, start)
    timesteps, action, entropy = tf.nest.map_structure(
        lambda by_step: tf.experimental.numpy.swapaxes(by_step, 0, 1), played
    )
    specs = Episodes.specs(team, batch)
    episodes = Episodes(
        observation=tf.concat([first.observation[:, None], timesteps.observation], axis=1),
        legal=tf.broadcast_to(team.real_actions, specs.legal.shape),
        present=tf.ones(specs.present.shape, tf.bool),
        action=tf.cast(action, tf.int64),
        reward=timesteps.reward,
        terminated=tf.broadcast_to(timesteps.terminated[..., None], specs.terminated.shape),
    )
    return episodes, entropy
