"""Sweeps and comparisons, and what a search shares with them: the runner, folder and inputs."""
