"""PettingZoo and Gymnasium faces on the batched environments."""
