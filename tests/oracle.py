"""The benchmark authors' supernets, with weights copied from ours."""

import torch

from bench.spaces.nb201.architecture import EDGES, OPERATIONS, to_string
from bench.spaces.nb201.cell import Cell


def twin(supernet, kind="RANDOM"):
    """An `xautodl` supernet of the same size and weights. `kind` is RANDOM, GDAS, DARTS-V1 or SETN."""
    from xautodl.models.cell_searchs import nas201_super_nets

    cells = sum(isinstance(block, Cell) for block in supernet.blocks) // 3
    model = nas201_super_nets[kind](
        len(supernet.stem.scale), cells, 4, len(supernet.bias), list(OPERATIONS), False, False
    ).to(supernet.scale)
    with torch.no_grad():
        for ours, theirs in pairs(supernet, model):
            theirs.copy_(ours)
        for module in model.cells.modules():
            if isinstance(module, torch.nn.Conv2d) and module.bias is not None:
                module.bias.zero_()
    return model


def pairs(supernet, model):
    """Each of our parameters beside its counterpart."""
    yield from _conv_norm(supernet.stem, *model.stem)
    for ours, theirs in zip(supernet.blocks, model.cells, strict=True):
        if isinstance(ours, Cell):
            for (edge, operation), weight in ours.kernels.items():
                source, target = EDGES[edge]
                yield weight, theirs.edges[f"{target}<-{source}"][operation].op[1].weight
        else:
            yield from _conv_norm(ours.first, *theirs.conv_a.op[1:])
            yield from _conv_norm(ours.second, *theirs.conv_b.op[1:])
            yield ours.shortcut, theirs.downsample[1].weight
    yield supernet.scale, model.lastact[0].weight
    yield supernet.shift, model.lastact[0].bias
    yield supernet.classifier, model.classifier.weight
    yield supernet.bias, model.classifier.bias


def structure(architecture):
    from xautodl.models.cell_searchs.genotypes import Structure

    return Structure.str2structure(to_string(architecture))


def _conv_norm(ours, convolution, norm):
    return [(ours.weight, convolution.weight), (ours.scale, norm.weight), (ours.shift, norm.bias)]
