"""Scores, calibration and videos of a team on fresh episodes."""
