"""Work that a GPU does early, beside whatever else it is given."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Ahead:
    """Nothing may change what the work reads, or read its `results`, between `start` and `finish`."""

    def __init__(self, work: Callable[[], None], results: Sequence[Tensor]) -> None:
        self.work = work
        self.stream = torch.cuda.Stream(results[0].device) if results[0].is_cuda else None
        for result in results if self.stream else ():
            # Its memory must not go to another tensor while the work still writes there.
            result.record_stream(self.stream)  # type: ignore[arg-type]

    def start(self) -> None:
        if self.stream is None:
            self.work()
        else:
            self.stream.wait_stream(torch.cuda.current_stream(self.stream.device))
            with torch.cuda.stream(self.stream):
                self.work()

    def finish(self) -> None:
        if self.stream is not None:
            torch.cuda.current_stream(self.stream.device).wait_stream(self.stream)
