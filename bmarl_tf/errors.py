"""Failures that a user can act on. The commands print these without a traceback."""


class UserError(Exception):
    """A setting, file or folder that cannot be used; the message names it."""


class DivergedError(UserError):
    """A loss, the posterior or a weight is no longer finite."""


class EnvError(UserError):
    """The user's environment raised, or returned something that does not fit its spaces."""
