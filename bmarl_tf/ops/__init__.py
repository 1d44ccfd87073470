"""Pure functions: distributions, losses, returns and running moments."""
