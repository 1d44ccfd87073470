"""Speed, memory and score measurements. Run each as `python -m benchmarks.NAME`."""
