"""A search for the best settings: `gradwire tune`.

request  the command line    space     what may vary        jobs      values as checked jobs
places   where trials run    methods   Optuna's choices     gaussian  the Bayesian method
search   what is on disk     runner    runs the trials      findings  what they say
"""

from gradwire.tune.findings import report_content
from gradwire.tune.search import is_search

__all__ = ["is_search", "report_content"]
