"""Practical problems, written as a user would write them."""
