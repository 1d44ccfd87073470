"""Learners: objects that act, observe, refresh and update."""
