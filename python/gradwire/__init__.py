"""Experiments and reports. Knows gradwire only by its command line and its run directories."""
