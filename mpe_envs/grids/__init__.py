"""Grid worlds: level-based foraging, the robot warehouse, and rooms with doors."""
