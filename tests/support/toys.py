"""Small PettingZoo environments whose best behaviour is known."""

import os
import time
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from pettingzoo import ParallelEnv


class Toy(ParallelEnv):
    """Subclasses give `spaces`, `see` and `pay`. A cue of 0, 1 or 2 is drawn at each step."""

    steps = 1

    def __init__(self, **settings):
        vars(self).update(settings)
        self._spaces = self.spaces()
        self.metadata, self.possible_agents = {}, list(self._spaces)

    def observation_space(self, agent):
        return self._spaces[agent][0]

    def action_space(self, agent):
        return self._spaces[agent][1]

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        self.cue = self.rng.integers(3)
        return self.look(self.agents)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.terminated, self.truncated = set(), set()
        rewards = self.pay(actions)
        self.time += 1
        if self.time == self.steps:
            self.terminated = set(actions)
        self.advance()
        self.agents = [a for a in self.agents if a not in self.terminated | self.truncated]
        observations, infos = self.look(dict.fromkeys([*actions, *self.agents]))
        ends = (
            {a: a in ended for a in observations} for ended in (self.terminated, self.truncated)
        )
        return observations, rewards, *ends, infos

    def advance(self):
        self.cue = self.rng.integers(3)

    def look(self, agents):
        return {a: self.see(a) for a in agents}, {a: self.info(a) for a in agents}

    def info(self, agent):
        return {}

    def render(self):
        return np.full((8, 8, 3), 100 * self.cue, np.uint8)


class Shapes(Toy):
    """Each agent has spaces of another kind, and is paid 1 for the action that fits the cue."""

    steps = 2

    def spaces(self):
        nested = Dict(goal=Discrete(3, start=2), noise=Box(-1, 1, (2,)))
        return {
            "dict_0": (nested, Discrete(3, start=-1)),
            "tuple_0": (Tuple([MultiBinary(2), Discrete(3)]), MultiDiscrete([3, 2], start=[0, 5])),
            "grid_0": (Box(0, 1, (2, 3)), Discrete(6)),
            "grid_1": (Box(0, 1, (3, 1, 1)), Discrete(3)),
            "dial_0": (Discrete(3), Box(-2, 2, (1,))),
            "twin_0": (Discrete(3), Discrete(3)),
            "twin_1": (Discrete(3), Discrete(3)),
        }

    def see(self, agent):
        return {
            "dict_0": {"goal": self.cue + 2, "noise": self.rng.uniform(-1, 1, 2)},
            "tuple_0": (self.rng.integers(2, size=2), self.cue),
            "grid_0": np.eye(6)[2 * self.cue].reshape(2, 3),
            "grid_1": np.eye(3)[self.cue].reshape(3, 1, 1),
        }.get(agent, self.cue)

    def answers(self):
        cue = self.cue
        right = [cue - 1, [cue, 5 + cue % 2], 2 * cue, cue, [2 * cue - 2], cue, (cue + 1) % 3]
        return dict(zip(self.possible_agents, right, strict=True))

    def pay(self, actions):
        assert all(self.action_space(a).contains(action) for a, action in actions.items())
        return {a: float(np.array_equal(actions[a], x)) for a, x in self.answers().items()}


class Comings(Toy):
    """Agents come and go, with rewards of any `scale`.

    Action 0 terminates `saver` and `debtor`, and action 1 truncates them. `saver` gets 2 or 1,
    and `debtor` -2 or -1, so only bootstrapping through truncation alone shows what is best.
    `late` joins after the first step, and is paid for naming the cue until it ends by chance.
    """

    steps, scale = 0, 1

    def spaces(self):
        one_state = Discrete(1), Discrete(2)
        return {"saver": one_state, "debtor": one_state, "late": (Discrete(3), Discrete(3))}

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.agents.remove("late")
        return self.look(self.agents)

    def see(self, agent):
        return self.cue if agent == "late" else 0

    def pay(self, actions):
        if "late" in actions:
            self.terminated |= {"late"} if self.rng.random() < 0.4 else set()
            return {"late": self.scale * (actions["late"] == self.cue)}
        self.agents.append("late")
        for agent, action in actions.items():
            (self.truncated if action else self.terminated).add(agent)
        return {
            "saver": self.scale * (2 - actions["saver"]),
            "debtor": self.scale * (actions["debtor"] - 2),
        }


class Doors(Toy):
    """Both agents get 1 if both open the cue's door, or the next one where that is locked.

    One has its mask in the observation and one in the info. An episode has two or three
    steps. With `hidden`, the cue shows only at the first, which is not paid.
    """

    hidden = False

    def spaces(self):
        masked = Dict(observation=Box(0, 1, (6,)), action_mask=MultiBinary(3))
        return {"left": (masked, Discrete(3)), "right": (Box(0, 1, (7,)), Discrete(4))}

    def reset(self, seed=None, options=None):
        self.locked = 0
        seen = super().reset(seed)
        self.steps = self.rng.integers(2, 4)
        return seen

    def advance(self):
        self.locked = self.rng.integers(3)

    def see(self, agent):
        cue = np.eye(3)[self.cue] * (not self.hidden or self.time == 0)
        seen = np.concatenate([cue, np.eye(3)[self.locked]])
        if agent == "right":
            return np.append(seen, self.time / 3)
        return {"observation": seen, "action_mask": np.int8(np.arange(3) != self.locked)}

    def info(self, agent):
        return {"action_mask": np.int8(np.arange(4) != self.locked)} if agent == "right" else {}

    def pay(self, actions):
        assert self.locked not in actions.values(), "a locked door was tried"
        door = (self.cue + (self.cue == self.locked)) % 3
        right = all(action == door for action in actions.values())
        return dict.fromkeys(actions, float(right and self.time > 0) / (self.steps - 1))


class TwoStep(Toy):
    """The game of the QMIX paper. The first agent picks a matrix; the best payoff is 8."""

    steps = 2

    def spaces(self):
        return {f"player_{i}": (Discrete(3), Discrete(2)) for i in range(2)}

    def see(self, agent):
        return self.matrix if self.time == 1 else 0

    def pay(self, actions):
        first, second = actions.values()
        if self.time == 0:
            self.matrix = 1 + first
            return dict.fromkeys(actions, 0.0)
        return dict.fromkeys(actions, 7 if self.matrix == 1 else [[0, 1], [1, 8]][first][second])


class Dice(Toy):
    """One noisy throw. `roller` gets 0, 30 or 300 by its action, and 100 more if `judge` says 1.

    Its third action is allowed in most episodes.
    """

    noise = 20

    def spaces(self):
        masked = Dict(observation=Discrete(1), action_mask=MultiBinary(3))
        return {"roller": (masked, Discrete(3, start=5)), "judge": (Discrete(1), Discrete(2))}

    def see(self, agent):
        if agent == "judge":
            return 0
        return {"observation": 0, "action_mask": np.int8([1, 1, self.rng.random() > 0.3])}

    def pay(self, actions):
        roller = [0, 30, 300][actions["roller"] - 5] + 100 * actions["judge"]
        return {
            "roller": self.rng.normal(roller, self.noise),
            "judge": self.rng.normal(0, self.noise),
        }


class Faulty(Toy):
    """Goes wrong at its third step, in the way that `fault` names."""

    steps, fault = 5, ""

    def spaces(self):
        return {"ant_0": (Box(0, 1, (2,)), Discrete(2)), "ant_1": (Box(0, 1, (2,)), Discrete(2))}

    def see(self, agent):
        faults = {"nan": [0, np.nan], "shape": [0, 0, 0]}
        return faults.get(self.fault, [0, 0]) if (agent, self.time) == ("ant_1", 3) else [0, 1]

    def pay(self, actions):
        print("environments may print")
        fault = self.fault if self.time == 2 else ""
        if fault == "raise":
            raise KeyError("the hill is gone")
        if fault == "crash":
            os._exit(7)
        if fault == "hang":
            Path(self.note).write_text(str(os.getpid()))
            time.sleep(600)
        return {"ant_0": 0, "ant_1": np.inf if fault == "reward" else 0}


class Echo(Toy):
    """Each agent is paid 1 for naming the cue, for `steps` steps that end by truncation."""

    steps, length, names = 0, 4, ("a_0", "a_1")

    def spaces(self):
        return dict.fromkeys(self.names, (Box(-np.inf, np.inf, (1,)), Discrete(3)))

    def see(self, agent):
        return np.float32([self.cue])

    def pay(self, actions):
        return {agent: float(action == self.cue) for agent, action in actions.items()}

    def advance(self):
        super().advance()
        if self.time == self.length:
            self.truncated = set(self.agents)


class Lottery(Echo):
    """Action 1 buys a ticket for 0.1, which wins 100 thrice in a hundred and loses 100 once."""

    length = 25

    def pay(self, actions):
        prizes = self.rng.choice([0, 100, -100], len(actions), p=[0.96, 0.03, 0.01]) - 0.1
        paid = prizes * (np.array(list(actions.values())) == 1)
        return dict(zip(actions, paid + 0.1 * self.rng.normal(size=len(actions)), strict=True))


class Waiting(Echo):
    """The first action takes 1 at once, or with action 1 takes 10 at the thirtieth step."""

    steps, length, names = 30, 0, ("a_0",)

    def spaces(self):
        return {"a_0": (Box(0, 1, (2,)), Discrete(2))}

    def see(self, agent):
        return np.float32([self.time / self.steps, self.time and self.waits])

    def pay(self, actions):
        if self.time == 0:
            self.waits = bool(actions["a_0"])
        return {"a_0": 10.0 * (self.time == 29) if self.waits else float(self.time == 0)}


class Tightrope(Echo):
    """Every step pays 1, and a wrong answer ends the episode. The last info says who got across."""

    length, names = 20, ("a_0",)

    def pay(self, actions):
        self.fell = actions["a_0"] != self.cue
        self.terminated = {"a_0"} if self.fell else set()
        return {"a_0": 1.0}

    def info(self, agent):
        return {"Won": self.time == self.length and not self.fell, "note": "text"}


class Messenger(Echo):
    """The scout names the cue and leaves. It is paid with the base's last step."""

    names = ("base", "scout")

    def pay(self, actions):
        if self.time == 0:
            self.right, self.terminated = float(actions["scout"] == self.cue), {"scout"}
            return {"base": 0, "scout": 0}
        return {"base": 0} | ({"scout": self.right} if self.time == self.length - 1 else {})


class Shuffled(Echo):
    """Lists its agents in another order in each copy. Each has its own right answer."""

    def __init__(self):
        super().__init__(names=np.random.default_rng().permutation(["x", "y", "z"]).tolist())

    def pay(self, actions):
        return {a: float(n == (self.cue + "xyz".index(a)) % 3) for a, n in actions.items()}


class Sole(Echo):
    """As with libsumo, a second copy in a process takes the simulator from the first."""

    owner = None

    def __init__(self, render_mode=None):
        super().__init__()
        Sole.owner = self

    def step(self, actions):
        assert Sole.owner is self, "another copy has taken the simulator"
        return super().step(actions)


class Unseeded(Echo):
    length = 25

    def reset(self, seed=None, options=None):
        return super().reset(None)


class Picture(Echo):
    """The cue is the bright channel of a small picture."""

    def spaces(self):
        return dict.fromkeys(self.names, (Box(0, 255, (4, 4, 3), np.uint8), Discrete(3)))

    def see(self, agent):
        return np.tile(255 * np.eye(3, dtype=np.uint8)[self.cue], (4, 4, 1))


class Weather(Echo):
    """Only `state()` shows the weather, which adds 0 or 10 to the one step's reward."""

    steps, length = 1, 0

    def reset(self, seed=None, options=None):
        seen = super().reset(seed)
        self.fine = self.rng.integers(2)
        return seen

    def state(self):
        return {"fine": self.fine, "padding": np.zeros((2, 2))}

    def pay(self, actions):
        noise = self.rng.normal(10 * self.fine, 0.5)
        return {agent: noise + paid for agent, paid in super().pay(actions).items()}


class Chatty(Echo):
    def spaces(self):
        return dict.fromkeys(self.names, (Discrete(3), Text(5)))
