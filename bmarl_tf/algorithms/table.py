"""Each algorithm's name, as a learner and its defaults. It does not load TensorFlow."""

from typing import Any

from bmarl_tf.algorithms import settings
from bmarl_tf.settings import Part, Settings

_ROVER, _COMMUNICATION = "rover_tower", "cooperative_communication"
PARTICLES = (_ROVER, _COMMUNICATION, "predator_prey", "cooperative_navigation")
# Tasks that are scored by the team's return, so that no agent is another's rival.
_TEAMS = ("Foraging-*", "lbforaging:*", "rware[-:]*", "smax", "cooperative_navigation")
# The paper's set-up. Each episode counts once, and agents of a role are interchangeable.
PARTICLE_DEFAULTS = {
    "n_step": 1,
    "buffer_size": 10**6,
    "schedule_steps": 10_000,
    "agent_ids": False,
    "feature_leak": 0.0,
    "linear_range": 10.0,
    "recovery": 0.0,
}


def _learner(name: str, kind: type[Settings], **defaults: Any) -> Part:
    return Part(f"bmarl_tf.algorithms.{name}", kind, defaults)


# The paper leaves these two open. Without them the score ends just short of its 4.61.
_BMARL = _learner("soft_actor_critic:Bmarl", settings.BmarlSettings).tuned_on(
    _ROVER, updates_per_episode=3, alpha=0.005
)
_BMARL_PLUS = _learner(
    "soft_actor_critic:Bmarl",
    settings.BmarlSettings,
    learned_weights=True,
    share_roles=True,
    forgetting=0.9,
    count_once=True,
    # An honest posterior on few steps is wide, and an actor would commit to its first draws.
    warmup_steps=750,
    tune_noise=True,
    tune_prior=True,
    # Old rows' later rewards come from teammates who have since changed, which slows learning.
    n_step_share=0.2,
    usage_bonus=0.1,
    fade_updates=1500,
    decay_updates=2000,
    learning_rate=3e-3,
    tau=0.02,
    prior_variance=0.1,
    noise_variance=0.5,
    alpha=0.005,
    logit_penalty=3e-4,
    batch_size=256,
    refit_size=1024,
    refit_every=30,
).tuned_on(*PARTICLES, gamma=0.9, warmup_steps=0)
# Without the aids a stalled speaker stays so, and a good team has spells of low scores.
_BMARL_PLUS = _BMARL_PLUS.tuned_on(_COMMUNICATION, fade_updates=0)
_BASELINE = {"decay_updates": 5000, "tau": 0.02}
_MAAC = _learner(
    "soft_actor_critic:Maac", settings.SoftActorCriticSettings, head="point", fresh_actions=True
)
_MADDPG = (
    _learner(
        "ddpg:Ddpg",
        settings.DdpgSettings,
        head="point",
        learning_rate=3e-3,
        hidden_size=64,
        batch_size=256,
        decay_updates=5000,
        tau=0.1,  # A late reward must reach its action before the Gumbel-softmax saturates.
    )
    .tuned_on(*PARTICLES, gamma=0.9, tau=0.02)
    .tuned_on(_COMMUNICATION, gamma=0.8, learning_rate=6e-3, logit_penalty=1e-4, batch_size=128)
)


def _q_learner(name: str, kind: type[Settings]) -> Part:
    learner = _learner(
        f"q_learning:{name}",
        kind,
        memory="gru",
        window=128,
        td_lambda=0.6,
        share_roles=True,
        agent_ids=True,
        learning_rate=2e-3,
        hidden_size=64,
        updates_per_episode=0.5,
        buffer_size=125_000,
        schedule_steps=128,  # An update reads whole windows.
        **_BASELINE,
    )
    return learner.tuned_on(*PARTICLES, gamma=0.9, td_lambda=0.0).tuned_on(
        _COMMUNICATION, gamma=0.8, learning_rate=5e-3, tau=0.1, epsilon=0.05
    )


_MIXING = _q_learner("MixingQLearning", settings.MixingSettings)


def _ppo(name: str, kind: type[Settings], head: str) -> Part:
    learner = _learner(
        f"ppo:{name}",
        kind,
        head=head,
        share_roles=True,
        agent_ids=True,
        factored_actions=True,
        num_envs=64,
        gamma=0.98,
        learning_rate=1.5e-3,
        decay_updates=10_000,
        linear_range=3.0,
        checkpoint_every=20_000,
        forgetting=0.9,
        prior_variance=0.01,
        noise_variance=0.1,
        tune_noise=True,
        refit_size=512,
        atom_range=6.0,
    )
    return (
        # Steps and copies of a Python environment cost far more than learning does.
        learner.tuned_on(
            "*:*", num_envs=16, epochs=4, decay_updates=5000, gamma=0.99, kl_limit=0.02
        )
        .tuned_on(
            "jaxmarl:*", num_envs=64, epochs=2, decay_updates=10_000, gamma=0.98, kl_limit=0.0
        )
        .tuned_on(*_TEAMS, team_spirit=0.9, gamma=0.98)
        .tuned_on(*PARTICLES, gamma=0.9)
        .tuned_on(_ROVER, learned_weights=True, num_envs=16, hidden_size=64)
        .tuned_on(_ROVER, learning_rate=3e-3, td_lambda=0.6)
        .tuned_on(_COMMUNICATION, usage_bonus=0.1)
        # An attack costs at once, so armies would give it up before they first meet.
        .tuned_on("magent2*", usage_bonus=5.0, ramp_steps=40_000)
    )


ALGORITHMS = {
    "bmarl_ppo": _ppo("BmarlPpo", settings.BmarlPpoSettings, "bayesian"),
    "mappo": _ppo("Mappo", settings.PpoSettings, "point"),
    "ippo": _ppo("Ippo", settings.PpoSettings, "point").with_defaults(global_state=False),
    "bmarl": _BMARL,
    "bmarl_plus": _BMARL_PLUS,
    "bmarl_no_entropy": _BMARL.with_defaults(alpha=0),
    "bmarl_point": _BMARL.with_defaults(head="point"),
    "bmarl_point_no_entropy": _BMARL.with_defaults(head="point", alpha=0),
    "bmarl_ensemble": _BMARL.with_defaults(head="ensemble"),
    "bmarl_c51": _BMARL.with_defaults(head="categorical"),
    "maac": _MAAC.with_defaults(learning_rate=2e-3, batch_size=256, **_BASELINE).tuned_on(
        *PARTICLES, gamma=0.9
    ),
    # Iqbal and Sha's values, where they are not already the defaults.
    "maac_published": _MAAC.with_defaults(
        learning_rate=1e-3, batch_size=1024, tau=1e-3, encoder_size=128, num_envs=12
    ),
    "maddpg": _MADDPG,
    "mad3pg": _MADDPG.with_defaults(head="categorical"),
    "iql": _q_learner("QLearning", settings.QSettings)
    .with_defaults(global_state=False)
    .tuned_on(_ROVER, gamma=0.8, tau=0.1),
    "vdn": _MIXING.tuned_on(_ROVER, gamma=0.8, learning_rate=4e-3, tau=0.1),
    "qmix": _MIXING.with_defaults(mixer="monotonic"),
    "mmd_mix": _MIXING.with_defaults(mixer="particles"),
}
