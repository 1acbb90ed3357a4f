"""The table against which a run was measured, if this machine holds it. A report never downloads."""

from bench.data.official import OFFICIAL
from bench.data.table import load_table
from bench.reports.records import Run
from bench.spaces.table import Table
from methods.errors import UserError


def table_at_hand(run: Run) -> Table:
    """Raises UserError, with the reason why there is none."""
    if run.table is None:
        raise UserError("They have none.")
    if run.space is None:
        raise UserError("That needs the code of their space, which a report never runs.")
    choice = str(run.settings.get("data.table", "auto"))
    is_held = all(file.path.is_file() for file in run.space.table_files())
    if run.data.name in OFFICIAL.keys() & run.space.datasets and choice == "auto" and not is_held:
        raise UserError(f"{run.space.title} is not in the data folder. Get it with `oglbench data fetch`.")
    table = load_table(str(run.settings.get("data.name", run.data.name)), choice, run.space)
    if table.digest != run.table.digest:
        raise UserError(f"The runs were measured against the table {run.table.digest}, and this is {table.digest}.")
    return table
