"""gradwire sweep"""

from gradwire.experiment import request
from gradwire.experiment.conduct import conduct, raise_on_stop_signals
from gradwire.experiment.console import print_result

DESCRIPTION = """\
Trains once with every combination of the job flags that have a comma list, and writes results.csv
and report.html. A list on --workers adds speed-up and efficiency. With a COMMAND, each run is
`gradwire run` of that program, which finds its flags and each --set in gradwire.config().

  gradwire sweep --batch_size 10,50,100 --mode sync,async --repeat 3 --out runs/batches
  gradwire sweep --lr 0.01,0.1 --set width=32,64 -- python train.py"""


def main(arguments: list[str]) -> int:
    raise_on_stop_signals()
    if request.asks_for_help(arguments):
        print_result(request.help_text("sweep", DESCRIPTION))
        return 0
    asked = request.parse("sweep", arguments)
    conduct("sweep", arguments, asked, repeat=1)
    return 0
