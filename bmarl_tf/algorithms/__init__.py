"""The learners, their settings, and the table of their names."""
