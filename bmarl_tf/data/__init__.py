"""Experience: how it is laid out, collected and replayed."""
