"""gradwire compare"""

from dataclasses import replace

from gradwire import program
from gradwire.commands.sweep import begin_command, conduct
from gradwire.errors import InputError
from gradwire.experiment import request
from gradwire.experiment.plan import swept_flags
from gradwire.program import Values

DESCRIPTION = """\
Trains in sync and async mode, or those of --mode, on the same examples and seeds, three times each,
and tells which differences are more than noise. Any other job flag takes a comma list too. With a
COMMAND, each run is `gradwire run` of that program, which finds the mode in gradwire.config().

  gradwire compare --data mnist --workers 3 --slow_worker 1:4
  gradwire compare --workers 3 -- python train.py"""

# These decide which examples a job trains on, so every mode gets sync mode's values. The default
# length follows from them.
EQUAL_SETTINGS = ("slots", "batch_size")


def on_equal_terms(flags: Values) -> Values:
    if program.COMMAND in flags:
        return flags
    in_sync_mode = program.resolve({**flags, "mode": "sync"})
    return {**flags, **{k: v for k, v in in_sync_mode.items() if k in EQUAL_SETTINGS}}


def main(arguments: list[str]) -> int:
    if not begin_command("compare", arguments, DESCRIPTION, request.OWN_FLAGS):
        return 0
    asked = request.parse("compare", arguments)
    if "mode" not in asked.fixed:
        # The mode varies fastest, so that the modes of one setting run one after the other.
        others = {name: items for name, items in asked.lists.items() if name != "mode"}
        asked = replace(asked, lists={**others, "mode": asked.lists.get("mode", ["sync", "async"])})
    if not swept_flags(asked):
        raise InputError("there is nothing to compare; give a list, as in --mode sync,async")
    conduct("compare", arguments, asked, repeat=3, adjust=on_equal_terms)
    return 0
