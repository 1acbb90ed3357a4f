"""Which architectures a run scores. They are the same for every method and seed."""

from functools import partial
from itertools import islice

from bench.measuring.settings import EvaluationSettings
from bench.spaces.space import MOST_LISTED, Architecture, Space
from bench.spaces.subsets import in_fixed_order, is_for_tuning, shuffled
from bench.spaces.table import Table
from methods.errors import UserError


def scored_architectures(
    evaluation: EvaluationSettings, space: Space, dataset: str, table: Table | None
) -> list[Architecture]:
    wanted = evaluation.architectures if isinstance(evaluation.architectures, int) else space.count
    if table is None and min(wanted, space.count) > MOST_LISTED:
        raise UserError(f"At most {MOST_LISTED:,} architectures can be scored. Lower evaluation.architectures.")
    if evaluation.split == "tuning" and table and table.is_for_reporting:
        raise UserError(
            f"The table '{table.name}' is too small to split, so nothing is tuned on it. "
            "Tune in another space, or on a table from `oglbench truth`."
        )
    ordered = in_fixed_order(space) if table is None else shuffled(space, table.known(dataset))
    is_tuned = table.is_for_tuning if table else partial(is_for_tuning, space)
    in_split = (each for each in ordered if evaluation.split in ("all", "tuning" if is_tuned(each) else "reporting"))
    if not (chosen := list(islice(in_split, min(wanted, MOST_LISTED)))):
        raise UserError(f"The table has no architecture in the {evaluation.split} split. Raise truth.architectures.")
    return chosen
