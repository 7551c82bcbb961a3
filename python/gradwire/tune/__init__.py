"""The search for the best settings behind `gradwire tune`."""
