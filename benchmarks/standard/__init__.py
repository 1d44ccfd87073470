"""The default learner on the field's standard tasks, beside published figures and peers."""
