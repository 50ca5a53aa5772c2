"""The allocator that Windows uses. It works anywhere, so it is tested everywhere."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ffccrf import PermutohedralLattice
from ffccrf._support.array_memory import MAX_SPARE_BYTES, reusing_blocks, spare_bytes
from ffccrf.image import dense_crf


def address_of_new(size):
    return np.empty(size, np.uint8).ctypes.data


def test_a_freed_block_serves_the_next_array_of_about_its_size():
    with reusing_blocks():
        first, kept = address_of_new(3_000_000), spare_bytes()
        second = np.empty(3_010_000, np.uint8)
        assert second.ctypes.data == first
        assert 3_010_000 <= kept - spare_bytes() <= 3_000_000 * 9 / 8
        assert address_of_new(3_000_000) != first


def test_zeros_in_a_used_block_are_zero():
    with reusing_blocks():
        used = np.ones(100_000).ctypes.data
        zeros = np.zeros(100_000)
    assert zeros.ctypes.data == used
    assert not zeros.any()


def test_the_kept_memory_is_bounded():
    with reusing_blocks():
        arrays = [np.empty(MAX_SPARE_BYTES // 8, np.uint8) for _ in range(12)]
        del arrays
        assert spare_bytes() == MAX_SPARE_BYTES
        address_of_new(MAX_SPARE_BYTES)
        assert spare_bytes() == MAX_SPARE_BYTES
        arrays = [np.empty(2**16, np.uint8) for _ in range(1000)]
        del arrays
        assert spare_bytes() == 256 * 2**16


def test_other_arrays_keep_numpys_allocator_even_after_an_error():
    with pytest.raises(ValueError, match="negative"), reusing_blocks():
        np.empty(-1)
    kept = spare_bytes()
    address_of_new(777_777)
    assert spare_bytes() == kept


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 60_000), st.integers(0, 60_000)), max_size=20))
def test_live_arrays_never_overlap_however_they_are_resized(sizes):
    live = {}
    with reusing_blocks():
        for label, (size, new_size) in enumerate(sizes):
            array = np.full(size, label, np.int64)
            array.resize(new_size, refcheck=False)
            assert (array[:size] == label).all()
            array[:] = label
            live[label] = array
            live.pop(size % len(sizes), None)
    assert all((array == label).all() for label, array in live.items())


def test_threads_share_the_blocks_and_their_arrays_outlive_them():
    def work(label):
        with reusing_blocks():
            for _ in range(50):
                array = np.full(50_000, label) + np.zeros(50_000)
            return array

    with ThreadPoolExecutor(4) as pool:
        arrays = pickle.loads(pickle.dumps(list(pool.map(work, range(8)))))
    np.testing.assert_array_equal(arrays, np.arange(8)[:, None] * np.ones(50_000))


def test_results_do_not_depend_on_what_a_block_held():
    rng = np.random.default_rng(0)
    arguments = rng.dirichlet(np.ones(4), (150, 200)), rng.random((150, 200, 3))
    expected = dense_crf(*arguments)
    with reusing_blocks():
        for size in np.geomspace(2**16, 2**22, 100).astype(int):
            np.full(size, 255, np.uint8)
        np.testing.assert_array_equal(dense_crf(*arguments), expected)


def test_only_windows_keeps_the_blocks_of_a_product():
    lattice = PermutohedralLattice(np.linspace(0, 9, 20_000)[:, None])
    sums = lattice @ np.ones(20_000)
    kept = spare_bytes()
    del sums
    assert (spare_bytes() != kept) == (sys.platform == "win32")
