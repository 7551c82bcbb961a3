"""Many runs that answer one question: `gradwire sweep` and `gradwire compare`.

request   the command line      plan      the runs that it means     folder    what is on disk
runner    runs what is missing  measures  a run's figures            findings  what they say
"""

from gradwire.experiment.findings import report_content
from gradwire.experiment.folder import is_experiment

__all__ = ["is_experiment", "report_content"]
