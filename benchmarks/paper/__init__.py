"""The paper's experiments: training them, keeping their curves, and judging its claims."""
