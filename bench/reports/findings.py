"""What a ranking shows, in a few sentences."""

from collections.abc import Sequence

from bench.reports.cells import estimate_cell, mean_cell
from bench.reports.choices import Spread
from bench.reports.document import Code, Paragraph, Text
from bench.reports.metrics import FORGETTING, INHERITED_ACCURACY
from bench.reports.rankings import Ranking
from bench.reports.rows import Row
from bench.reports.view import View

MOST_NAMED = 4
_MERITS = {FORGETTING: "forgets least", INHERITED_ACCURACY: "has the most accurate pick"}


def finding(ranking: Ranking, view: View, spread: Spread) -> Paragraph:
    sentences = [_leader(ranking, view, spread), *_own_rows(ranking, view), _survivors(view), _verdict(ranking)]
    return Paragraph([piece for sentence in sentences if sentence for piece in (" ", *sentence)][1:], is_finding=True)


def _leader(ranking: Ranking, view: View, spread: Spread) -> Text:
    shown = set(view.rows)
    rows = [row for row in ranking.rows if row in shown and row.values(view.headline.key)]
    if not rows:
        return []
    figure = f"{mean_cell(view.headline, rows[0], spread).text} on {_seeds(rows[0])}"
    if len(rows) == 1:
        return [f"{view.headline.title} of ", Code(rows[0].name), f" is {figure}."]
    among = "" if len(shown) == len(ranking.rows) else "Of the rows shown, "
    return [among, Code(rows[0].name), f" {_MERITS.get(view.headline, 'has the highest tau')}: {figure}."]


def _own_rows(ranking: Ranking, view: View) -> list[Text]:
    """Among published rows, the reader looks first for their own."""
    if not any(row.published_seeds for row in ranking.rows):
        return []
    sentences: list[Text] = []
    for row in [row for row in view.rows if not row.published_seeds and row.values(view.headline.key)][:MOST_NAMED]:
        sentence = [Code(row.name), f" is number {ranking.rows.index(row) + 1} of {len(ranking.rows)}"]
        if found := view.baselines.differences[view.headline].get(row):
            difference = estimate_cell(found, view.headline, rows=(row, view.baselines.against[row]), sign="+").text
            sentence += [f", at {difference} from ", Code(view.baselines.against[row].name)]
        sentences.append([*sentence, "."])
    return sentences


def _survivors(view: View) -> Text:
    differences, survivors = view.baselines.differences[view.headline], view.baselines.survivors[view.headline]
    sides: dict[str, list[Row]] = {"better": [], "worse": []}
    for row in view.rows:
        if row in survivors and (found := differences[row]):
            sides["better" if found.mean * view.headline.better > 0 else "worse"].append(row)
    clauses = [_clause(rows, side, view) for side, rows in sides.items() if rows]
    if not clauses:
        return []
    joined = [piece for clause in clauses for piece in (", and ", *clause)][1:]
    return ["Corrected for all comparisons, ", *joined, "."]


def _clause(rows: Sequence[Row], side: str, view: View) -> Text:
    names: list[str] = [Code(row.name) for row in rows[:MOST_NAMED]]
    names += [f"{len(rows) - MOST_NAMED} more"] if len(rows) > MOST_NAMED else []
    baselines = {view.baselines.against[row].name for row in rows}
    return [
        *_listed(names),
        f" {'is' if len(rows) == 1 else 'are'} {side} than ",
        Code(min(baselines)) if len(baselines) == 1 else "their baselines",
    ]


def _listed(names: Text) -> Text:
    *others, last = names
    return [*[piece for name in others for piece in (", ", name)][1:], " and ", last] if others else [last]


def _verdict(ranking: Ranking) -> Text:
    if ranking.winner is None:
        return [f"No winner: {ranking.objection}."]
    merit = "forgets less" if ranking.first.kind == "forget" else "has a higher tau"
    return ["Winner: ", Code(ranking.winner.name), f" {merit} than every other method, at 95% confidence."]


def _seeds(row: Row) -> str:
    return "one seed" if row.seeds == 1 else f"{row.seeds} seeds"
