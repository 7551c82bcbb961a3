"""Comparisons of gradwire with its peers, started by the shell scripts in this folder."""
