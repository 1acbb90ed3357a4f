"""Counts the memory that tensors hold. On the `meta` device that needs no memory, so any size can be counted."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class PeakMemory(TorchDispatchMode):
    """Of the tensors that operators create while it is active. A library's own workspace is not seen."""

    def __init__(self):
        super().__init__()
        self.held, self.bytes = {}, 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.overloadpacket.__name__ in ("item", "_local_scalar_dense") and args[0].is_meta:
            return 1
        result = op(*args, **(kwargs or {}))
        given = _storages((args, kwargs))
        for key, storage in _storages(result).items():
            if key not in given:
                self.held[key] = storage.nbytes()
                weakref.finalize(storage, self.held.pop, key, None)
        self.bytes = max(self.bytes, sum(self.held.values()))
        return result


def _storages(tree):
    storages = [leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
    return {id(storage): storage for storage in storages}
