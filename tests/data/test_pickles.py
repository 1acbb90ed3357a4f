import io
import pickle

import numpy as np
import pytest

from bench.fetching.pickles import load_plain_data

PYTHON2_BATCH = (
    b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    b"(K\x01K\x01K\x03\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    b"\x89U\x03\x00\x80\xfftbU\x06labels]K\x07au."
)


@pytest.mark.filterwarnings("error")
def test_a_batch_as_python_2_wrote_it_loads_without_warnings():
    batch = load_plain_data(io.BytesIO(PYTHON2_BATCH))
    assert (batch["data"].tolist(), batch["data"].dtype, batch["labels"]) == ([[0, 128, 255]], np.uint8, [7])


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_and_scalars_load_under_every_protocol(protocol):
    array, scalar = load_plain_data(io.BytesIO(pickle.dumps([np.arange(3), np.float64(0.5)], protocol)))
    assert (array.tolist(), scalar) == ([0, 1, 2], 0.5)
