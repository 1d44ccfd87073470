"""The settings of a run, and those that every algorithm has. It does not load TensorFlow."""

from collections.abc import Mapping
from typing import Any, ClassVar

from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.errors import UserError
from bmarl_tf.networks.settings import NetworkSettings
from bmarl_tf.settings import Settings, log_range, setting


class RunSettings(Settings):
    seed: int = setting(0, "Decides every random number of the run.", 0, 2**32 - 1)
    episodes: int = setting(
        0,
        "Episodes to train for in place of steps, rounded up to whole rounds.",
        1,
        10**8,
        on_resume=True,
    )
    steps: int = setting(2_000_000, "Environment steps to train for.", 1, 10**12, on_resume=True)
    fixed_role: str = setting(
        "", "A role or an agent that plays as in fixed_from, and does not learn."
    )
    fixed_from: str = setting("", "The folder of the run whose policy fixed_role plays.")
    weights_from: str = setting("", "The folder of a run whose networks this one starts from.")
    prior_from: str = setting("", "The same, and that run's posterior is this one's prior.")
    eval_every: int = setting(
        0,
        "Steps between evaluations, which keep the best policy; 0 is never.",
        0,
        10**12,
        on_resume=True,
    )
    opponent: str = setting(
        "", "The folder of the run that a zero-sum game is scored against, in place of chance."
    )
    eval_episodes: int = setting(100, "Fresh episodes per evaluation.", 1, 10**6, on_resume=True)
    log_every: int = setting(100, "Episodes per row of metrics.csv.", 1, 100)
    checkpoint_every: int = setting(
        2000,
        "Episodes between checkpoints, or ten minutes if that is sooner.",
        1,
        10**8,
        on_resume=True,
    )
    threads: int = setting(0, "CPU threads; 0 means one per core.", 0, 1024, on_resume=True)

    @classmethod
    def validate(cls, values: Mapping[str, Any]) -> None:
        if bool(values["fixed_role"]) != bool(values["fixed_from"]):
            raise UserError("fixed_role and fixed_from go together: a role, and a run's folder")
        if values["opponent"] and values["fixed_role"]:
            raise UserError("give opponent or fixed_role: a fixed role is scored against as it is")
        if values["prior_from"] and values["weights_from"]:
            raise UserError("give prior_from or weights_from: prior_from brings the weights too")
        if values["prior_from"] and not values.get("forgetting"):
            raise UserError(
                "prior_from needs a posterior with forgetting, as in bmarl_ppo and bmarl_plus, so "
                "that the earlier task's evidence fades; weights_from serves any algorithm"
            )


class ExplorationSettings(Settings):
    applies_to = "an exploration bonus"

    seed = RunSettings.seed
    exploration_patience: int = setting(
        200_000,
        "Steps with nothing but the first episodes' return, until the bonus starts; a quarter of "
        "them do if they are 400 episodes. 0 is at once.",
        0,
        10**12,
    )
    exploration_weight: float = setting(0.06, "The bonus' first weight, in deviations.", 0, 1000)
    exploration_finds: int = setting(
        200, "Episodes with another return than that, by which the bonus is gone.", 1, 10**9
    )


class AlgorithmSettings(NetworkSettings):
    search: ClassVar[dict[str, Any]] = {
        "learning_rate": log_range(2e-4, 1e-2),
        "gamma": [0.9, 0.95, 0.98, 0.99],
    }

    seed = RunSettings.seed
    num_envs = EnvSettings.num_envs
    gamma: float = setting(0.99, "Discount γ.", 0, 0.9999)
    learning_rate: float = setting(5e-4, "Adam's step size, for all networks.", 1e-10, 10)
