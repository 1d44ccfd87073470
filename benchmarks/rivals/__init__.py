"""The other libraries, as the benchmarks drive them. These run in `.venv-peers`."""
