"""What happens between rounds: logging, evaluating, showing progress and stopping."""
