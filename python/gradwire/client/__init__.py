"""What a script calls as a rank of a job. The package `gradwire` exports it."""
