"""Run folders, checkpoints, and migrations from earlier formats."""
