"""The cases of hipDNN's ShallowTensor tests, and the checks that it lacks."""

import array

import numpy as np
import pytest

import hipval as hv


def test_shape_and_strides():
    tensor = hv.ShallowTensor(np.zeros(12, np.float32), (1, 3, 2, 2), (12, 4, 2, 1))
    assert (tensor.shape, tensor.strides) == ((1, 3, 2, 2), (12, 4, 2, 1))


def test_it_is_the_buffers_own_memory():
    buffer = np.arange(1, 7, dtype=np.int32)
    tensor = hv.ShallowTensor(buffer, (1, 1, 2, 3), (6, 6, 3, 1))
    assert (np.asarray(tensor).ctypes.data, tensor.device) == (buffer.ctypes.data, "host")


@pytest.mark.parametrize("buffer", [np.int32([7, 8, 9, 10]), array.array("i", [7, 8, 9, 10])])
def test_fill_writes_the_buffer(buffer):
    hv.ShallowTensor(buffer, (1, 1, 2, 2), (4, 4, 2, 1)).fill(123)
    assert list(buffer) == [123] * 4


def test_random_fill_is_refused():
    buffer = np.arange(5, dtype=np.float32)
    with pytest.raises(RuntimeError, match="does not own"):
        hv.ShallowTensor(buffer, (1, 1, 1, 5), (5, 5, 5, 1)).fill_random(-1, 1, 1337)
    assert buffer.tolist() == [0, 1, 2, 3, 4]


def test_device_access_is_refused():
    tensor = hv.ShallowTensor(np.float32([0, 1]), (1, 1, 1, 2), (2, 2, 2, 1))
    kernel = hv.Kernel("__global__ void read(const float*) {}", "read")
    for access in (lambda: tensor.to("gpu"), lambda: tensor[0].to("gpu"), lambda: kernel(1, 1, (tensor,))):
        with pytest.raises(RuntimeError, match="ShallowTensor"):
            access()


def test_access_out_of_bounds():
    tensor = hv.ShallowTensor(np.arange(1, 7, dtype=np.int32), (1, 1, 2, 3), (6, 6, 3, 1))
    with pytest.raises(IndexError, match="index 20 is out of range for axis 0"):
        tensor[20]
    with pytest.raises(IndexError, match="index 28"):
        tensor[28] = 25


def test_a_view_of_a_tensor_with_gaps():
    shape, strides = (2, 2, 2, 2), (2, 4, 8, 16)
    tensor = hv.Tensor(shape, "f32", strides=strides).fill(0)
    placed = {
        (0, 0, 0, 0): 10,
        (1, 0, 0, 0): 20,
        (0, 1, 0, 0): 30,
        (0, 0, 1, 0): 40,
        (0, 0, 0, 1): 50,
        (1, 1, 1, 1): 99,
    }
    for index, value in placed.items():
        tensor[index] = value

    shallow = hv.ShallowTensor(tensor, shape, strides)
    assert (shallow.shape, shallow.strides) == (shape, strides)
    assert (shallow.element_count, shallow.element_space, shallow.is_packed) == (16, 31, False)
    assert hv.compare(shallow, tensor)
    memory = np.asarray(hv.ShallowTensor(tensor, 31, (1,)))
    assert {offset: memory[offset] for offset in np.flatnonzero(memory)} == {
        0: 10,
        2: 20,
        4: 30,
        8: 40,
        16: 50,
        30: 99,
    }


def test_a_buffer_that_is_too_small():
    with pytest.raises(ValueError, match="needs 7 elements, but buffer holds 6"):
        hv.ShallowTensor(np.zeros(6), (2, 3), (4, 1))


def test_a_read_only_buffer_stays_so():
    with pytest.raises(ValueError, match="read-only"):
        hv.ShallowTensor(b"abcd", 4, (1,)).fill(0)
