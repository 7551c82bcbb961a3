"""A module for each subcommand, whose main(arguments) returns the exit status."""
