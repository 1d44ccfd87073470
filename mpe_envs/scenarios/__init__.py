"""One module per scenario. A module here is found by its name, with nothing to register."""
