"""The leaderboard as a document: compact in Markdown, and with every table and figure in LaTeX and HTML."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.reports import details, formats, metrics, notes, retrained
from bench.reports.authoring import Selection
from bench.reports.caveats import equal_size_column
from bench.reports.choices import Choices
from bench.reports.document import Block, Bullets, Code, Document, Figure, Paragraph, Table
from bench.reports.figures import dots
from bench.reports.findings import finding
from bench.reports.formats import markdown
from bench.reports.leaderboard import leaderboard_frame
from bench.reports.published import published_runs
from bench.reports.rankings import Ranking, rank
from bench.reports.records import load_runs
from bench.reports.summary import short_table
from bench.reports.tables import differences_table, leading_tables, means_table
from bench.reports.view import View


def publish(document: Document, out: Path | None, format: str, *, remember: bool = False) -> str:
    """The document's text, which is also saved, with its figures, if there is an `out`."""
    chosen = formats.find_format(format)
    if out is not None:
        return formats.write(document, chosen, Path(out), remember=remember).text
    if chosen.image_suffix and any(isinstance(block, Figure) for block in document.blocks):
        logging.getLogger(__name__).warning("The figures are left out, since they need files. Add --out DIR.")
    return formats.render(document, chosen)


def summarise(document: Document, out: Path | None, format: str = "md", *, remember: bool = False) -> str:
    """The short table for a terminal. The whole document is saved if there is an `out`."""
    if out is None:
        rest = ["For the whole report, add ", Code("--full"), " or ", Code("--out DIR"), "."]
    else:
        written = formats.write(document, formats.find_format(format), Path(out), remember=remember)
        rest = ["The whole report is in ", Code(str(written.file)), "."]
    return markdown.render_blocks([*document.summary(), Paragraph(rest)])


def report_document(folders: Sequence[Path], format: str = "md", choices: Choices | None = None) -> Document:
    choices, detailed = choices or Choices(), formats.find_format(format).detailed
    loaded = retrained.with_retrained(load_runs(folders, published_runs() if choices.published else ()))
    old_names = {new.casefold(): old for old, new in choices.rename.items()}
    rankings = rank(loaded.runs, choices.baseline and old_names.get(choices.baseline.casefold(), choices.baseline))
    selection = Selection([ranking.view for ranking in rankings], choices)
    distinguishing = notes.distinguishing_keys([ranking.first for ranking in rankings])
    apart = notes.why_each_is_apart([ranking.peers for ranking in rankings], list(selection.shown))

    def opening(position: int, view: View) -> Iterator[Block | None]:
        yield notes.heading(view.runs)
        yield finding(rankings[position], view, choices.spread)
        yield apart.get(position)

    def summary(position: int, view: View) -> Iterator[Block | None]:
        yield from opening(position, view)
        yield from short_table(view, choices)
        yield from _after_the_search(view, choices)

    def whole(position: int, view: View) -> Iterator[Block | None]:
        yield from opening(position, view)
        if detailed:
            yield dots.means_figure("headline", view, [view.headline])
        yield from _leaders(view, choices)
        yield _remarks(rankings[position], view)
        yield notes.protocol_note(view.rows, distinguishing)
        yield notes.truth_note(view.runs[0])
        yield from _after_the_search(view, choices)
        yield differences_table(view, "baseline")
        yield from details.blocks(view, choices, detailed)

    blocks = selection.blocks(whole) + notes.left_out(loaded, sum(run.is_tuning for run in loaded.runs))
    frame = selection.narrowed(leaderboard_frame(selection.shown.values()))
    return selection.document("Leaderboard", blocks, summary, frame)


def _leaders(view: View, choices: Choices) -> Iterator[Table]:
    run = view.runs[0]
    if run.kind == "forget":
        name, subject = "forgetting", f"Cells trained in turn on {notes.place(run)}."
        legend = "Forgetting is the fall in accuracy from the end of a cell's own turn to the end."
        shown = [metrics.FORGETTING, metrics.FINAL_ACCURACY, metrics.TRAIN_SECONDS]
    elif run.table is None:
        name, subject = "ranking", f"Picks on {notes.place(run)}."
        legend, shown = "Validation accuracy, with the supernet's weights.", [metrics.INHERITED_ACCURACY]
    else:
        counts = sorted({round(count) for row in view.rows for count in row.values("architectures").values()})
        scope = f" of {' or '.join(f'{count:,}' for count in counts)} architectures" if counts else ""
        name, subject = "ranking", f"Ranking{scope} on {notes.place(run)}."
        legend = "Kendall tau, the forward passes of training, and the pick's test accuracy."
        shown = [metrics.TAU, metrics.PASSES, metrics.TOP_TAU, *equal_size_column(each.metrics for each in view.runs)]
        shown.append(metrics.pick_accuracy(run.data.name))
    return leading_tables(name, view, shown, choices, subject, legend)


def _after_the_search(view: View, choices: Choices) -> Iterator[Block | None]:
    if errors := metrics.retrained_errors(view.runs):
        yield means_table("retrained", retrained.caption(view), view, [*errors, metrics.TAU], choices)
    if commands := retrained.commands(view):
        yield Bullets(commands)


def _remarks(ranking: Ranking, view: View) -> Bullets | None:
    remarks = [*notes.uncompared(view), *notes.row_notes(view.rows, ranking.usual_settings), *notes.failures(view.rows)]
    if hidden := len(ranking.rows) - len(view.rows):
        remarks.append([f"Rows not shown: {hidden}. The winner and Holm's correction count them too."])
    return Bullets(remarks) if remarks else None
