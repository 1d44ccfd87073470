"""The whole learner, on tasks whose answers are known."""

import numpy as np
import pytest
import toys
from gymnasium.spaces import Discrete
from parts import algorithm_of, loop_of, small, trajectory

import bmarl_tf
from bmarl_tf import Config
from bmarl_tf.envs.team import Team


@pytest.mark.parametrize("head", ["bayesian", "point"])
@pytest.mark.long
def test_a_reward_of_one_is_worth_ten_under_truncation_and_one_under_termination(head):
    config = Config(
        algorithm="bmarl",
        gamma=0.9,
        alpha=0,
        hidden_size=16,
        tau=0.1,
        learning_rate=3e-3,
        head=head,
    )
    team = Team.plain(("a_0",), ("a",), (1,), (2,), 1)
    learner = algorithm_of(Config(given=config.given, num_envs=1, updates_per_episode=10), team)
    the_state = {
        "observation": np.ones((1, 1, 1), "f"),
        "action": np.zeros((1, 1), np.int32),
        "present": np.ones((1, 1), bool),
    }
    for terminated, worth in [(False, 10), (True, 1)]:
        # The scalers see no episode, so the value comes from bootstrapping and not an offset.
        rows = [[0], [-1], [1], [-1]], [[1], [0]] * 2, [0, 1] * 2, [[terminated], [0]] * 2
        learner.replay.clear()
        learner.replay.add(trajectory(*rows, observation=[1] * 4))
        for _ in range(150):
            learner.clock += 1
            learner.refresh(0)
            learner.update(10)
        values = learner.head.outputs(learner.critic(the_state), target=True)
        np.testing.assert_allclose(values, worth, rtol=0.02)


@pytest.mark.parametrize(
    ("algorithm", "episodes", "least"),
    [("bmarl", 1500, -0.8), ("bmarl_plus", 1400, -0.7)],
)
@pytest.mark.long
def test_cooperative_communication_is_learned_without_retracing(algorithm, episodes, least):
    loop = loop_of(Config(env="cooperative_communication", algorithm=algorithm))
    records = [loop.round() for _ in range(episodes // 10)]
    reward = np.concatenate([each["reward/listener"] for each in records]) / 25
    assert reward[:50].mean() < -1.2  # Random play scores -1.65.
    assert reward[-300:].mean() > least

    learner, head = loop.algorithm, loop.algorithm.head
    compiled = [
        loop.rollout._loop,
        learner._update,
        learner.regression_rows,
        head._refit,
        head.draw,
    ]
    assert [function.experimental_get_tracing_count() for function in compiled] == [1] * 5
    # The updates go through a draw, which is near the mean but is not the mean.
    gap = (head.posterior.drawn - head.posterior.mean).numpy()
    assert 0.5 < gap[1].std() / records[-1]["learner/posterior_std"] < 2


@pytest.mark.long
def test_rare_huge_prizes_are_real_and_no_aid_keeps_a_bad_action_in_play(tmp_path):
    run = bmarl_tf.train(small(env=toys.Lottery, episodes=2500), tmp_path)
    chances = run.policy("a_0")({"observation": np.float32([[0], [1], [2]])})["probabilities"]
    assert np.mean(chances[:, 1]) > 0.95


@pytest.mark.parametrize("settings", [{"batch_size": 256}, {"algorithm": "bmarl_ppo"}])
@pytest.mark.long
def test_rare_readings_far_from_the_usual_one_are_told_apart(settings, tmp_path):
    class Alarms(toys.Echo):
        length = 100

        def spaces(self):
            return {agent: (seen, Discrete(2)) for agent, (seen, _) in super().spaces().items()}

        def advance(self):
            super().advance()
            self.cue = np.searchsorted([0.995, 0.9975], self.rng.random())

        def reset(self, seed=None, options=None):
            super().reset(seed)
            self.cue = 0
            return self.look(self.agents)

        def see(self, agent):
            return np.float32([[0, 2, 3][self.cue]])

        def pay(self, actions):
            return {agent: float(self.cue == action + 1) for agent, action in actions.items()}

    run = bmarl_tf.train(small(env=Alarms, episodes=900, **settings), tmp_path)
    assert [run.act({"a_0": [code]}, greedy=True)["a_0"] for code in (2, 3)] == [0, 1]


@pytest.mark.long
def test_a_late_reward_beats_a_small_early_one(tmp_path):
    run = bmarl_tf.train(small(env=toys.Waiting, episodes=800), tmp_path)
    assert run.metrics["reward_per_episode"][-1] > 9.5


@pytest.mark.parametrize("algorithm", ["bmarl_plus", "iql"])
@pytest.mark.long
def test_a_reward_after_leaving_is_scored_and_learned_from(algorithm, tmp_path):
    more = {"epsilon_episodes": 300} if algorithm == "iql" else {}
    run = bmarl_tf.train(small(algorithm, env=toys.Messenger, episodes=700, **more), tmp_path)
    assert run.metrics["reward_per_episode_scout"][-1] > 0.9
    assert bmarl_tf.evaluate(run, 30, greedy=True)["roles"]["scout"]["reward_per_episode"] == 1
