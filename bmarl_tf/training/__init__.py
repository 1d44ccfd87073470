"""The rollout, replay and the loop, which serve every algorithm and environment."""
