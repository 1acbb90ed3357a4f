"""Where and how runs are done. None of it changes a result on equal hardware."""

import re
from dataclasses import dataclass
from pathlib import Path

from methods.errors import UserError


@dataclass(frozen=True)
class Options:
    out: Path
    device: str = "auto"
    jobs: int | None = None
    """Runs at a time. By default one for each GPU, or as many as the cores and the memory allow."""
    shard: str | None = None
    """`I/N`: do every Nth run, starting from number I, which counts from 0."""
    ray: str | None = None
    """The address of a running Ray cluster, which then does the runs."""
    gpus_per_run: float | None = None
    """The share of a GPU that a run takes. By default a whole one."""
    time_limit: float | None = None
    """Seconds after which the runs save and stop."""
    checkpoint_seconds: float = 30.0
    force: bool = False
    """Do the runs anew, even those that are finished. Their old files are kept under other names."""
    mlflow: bool = True
    progress: bool = True

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise UserError(f"--jobs {self.jobs} runs nothing. Give 1 or more.")
        if self.time_limit is not None and not self.time_limit > 0:
            raise UserError(f"--time-limit {self.time_limit} leaves no time. Give seconds above 0.")
        if not self.checkpoint_seconds >= 0:
            raise UserError(f"--checkpoint-seconds {self.checkpoint_seconds} is not a time. Give 0 or more.")
        if self.gpus_per_run is not None and not 0.01 <= self.gpus_per_run <= 1:
            raise UserError(f"--gpus-per-run {self.gpus_per_run} is not a share of one GPU. Give 0.01 to 1.")
        self.share()

    def runs_per_gpu(self) -> int:
        return int(1 / (self.gpus_per_run or 1))

    def share(self) -> slice:
        """This shard's part of a list of runs."""
        if self.shard is None:
            return slice(None)
        match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", self.shard)
        if match is None or int(match[1]) >= int(match[2]):
            raise UserError(f"--shard {self.shard} is not a shard. Write I/N with I from 0 to N-1, as in 0/4.")
        return slice(int(match[1]), None, int(match[2]))
