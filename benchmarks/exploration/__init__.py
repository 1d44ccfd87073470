"""Rewards that chance does not find: the bonus, its rivals, and what it costs elsewhere."""
