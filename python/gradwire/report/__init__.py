"""Reports on runs: one HTML page, and each figure as PNG and PDF."""

from collections.abc import Sequence
from pathlib import Path

from gradwire.errors import JobError, how_to_install
from gradwire.report.content import Entry, Lead
from gradwire.report.output import Output
from gradwire.report.page import render_page
from gradwire.report.palette import Palette


def write_report(entries: Sequence[Entry], html_path: Path | str, lead: Lead | None = None) -> None:
    """Writes the page, and its figures into `figures/` beside it.

    Replaces an earlier report of that name. Raises InputError rather than replace any other file,
    and JobError if matplotlib is missing or a file cannot be written.
    """
    output = Output(Path(html_path))
    try:
        from gradwire.report.figures import draw_figures
    except ImportError as error:
        raise JobError(
            f"a report needs matplotlib, which cannot be loaded ({error}); "
            + how_to_install("matplotlib")
        ) from error
    palette = Palette(entries)
    figures = draw_figures(lead, palette, output.signature)
    output.write(render_page(entries, lead, palette, figures, output), figures.pictures)
