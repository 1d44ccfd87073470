site_name: BMARL
site_dir: build/site
strict: true
use_directory_urls: false
theme: readthedocs
hooks: [docs/site_hooks.py]
exclude_docs: |
  /*.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options: {show_root_heading: true, show_root_full_path: false, show_source: false, heading_level: 3}
nav:
  - Getting started:
      - BMARL: index.md
      - BUILD.md
      - runs.md
      - tutorial.md
  - Choosing an algorithm:
      - algorithms/README.md
      - algorithms/ppo.md
      - robustness.md
      - Baselines: [algorithms/maac.md, algorithms/maddpg.md, algorithms/mad3pg.md, algorithms/iql.md, algorithms/vdn.md, algorithms/qmix.md, algorithms/mmd_mix.md]
      - Ablations: [algorithms/bmarl_no_entropy.md, algorithms/bmarl_point.md, algorithms/bmarl_point_no_entropy.md, algorithms/bmarl_ensemble.md, algorithms/bmarl_c51.md]
  - Your own environment: [your_environment.md, spaces.md, games.md, jaxmarl.md]
  - Your own network or algorithm: [extending.md]
  - When it does not learn: [troubleshooting.md]
  - Tuning and sweeps: [tuning.md, sweeps.md, reports.md]
  - Deploying: [deployment.md]
  - Benchmarks: [benchmarks.md, speed.md, results.md, paper.md]
  - Reference:
      - settings.md
      - api.md
      - method.md
      - environments.md
      - Scenarios: [scenarios/rover_tower.md, scenarios/cooperative_communication.md, scenarios/cooperative_navigation.md, scenarios/predator_prey.md, scenarios/foraging.md, scenarios/warehouse.md, scenarios/pass.md, scenarios/secret_room.md]
      - CHANGELOG.md
      - CONTRIBUTING.md
