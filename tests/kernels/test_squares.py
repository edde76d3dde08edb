"""The vector exponential, and small dense matrices."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from napari_patchwise.kernels.simd import exp2, load, store
from napari_patchwise.kernels.squares import LEAST_RIDGE, add_gram, multiply, negate_and_invert


# Only compiled code can call these helpers.
@numba.njit
def power_of_two(values, out):
    for at in range(0, values.size, 8):
        store(out, at, exp2(load(values, at, 8)))


@numba.njit
def product(a, b, out):
    multiply(a, b, out)


@numba.njit
def gram(rows, values, columns, out):
    add_gram(rows, values, columns, out)


@numba.njit
def invert(matrix, panel, solved, pivot):
    negate_and_invert(matrix, panel, solved, pivot)


def normals(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def inverse_of(matrix):
    size = len(matrix)
    lower = np.kron(np.tri(size // 8), np.ones((8, 8))) > 0
    out = np.where(lower, matrix, np.nan).astype(np.float32)
    invert(out, normals(8, size), normals(8, size), normals(8, 8))
    return -out.astype(float)


def test_the_exponential_is_exact_to_parts_in_a_million_and_underflows_to_zero():
    powers = np.r_[np.linspace(-59.9, 127, 79_996), -61, -200, -1e30, -np.inf].astype(np.float32)
    out = np.empty_like(powers)
    power_of_two(powers, out)
    assert_allclose(out[:-4], np.exp2(powers[:-4].astype(float)), rtol=5e-6)
    assert_array_equal(out[-4:], 0)


@pytest.mark.parametrize(("inner", "rows", "columns"), [(1, 8, 8), (13, 24, 8), (64, 16, 40)])
def test_product(inner, rows, columns):
    a, b, out = normals(inner, rows), normals(inner, columns), normals(rows, columns)
    product(a, b, out)
    assert_allclose(out, a.T @ b, atol=1e-4)


@pytest.mark.parametrize(("size", "values"), [(8, 1), (16, 25), (48, 64)])
def test_gram(size, values):
    rows, out = normals(size, 72), np.ones((size, size), np.float32)
    gram(rows, values, normals(64, size), out)
    assert_allclose(np.tril(out), np.tril(1 + rows[:, :values] @ rows[:, :values].T), atol=1e-4)


@pytest.mark.parametrize("size", [8, 16, 40, 64])
def test_inverse(size):
    matrix = normals(size, 20) @ normals(size, 20).T + 10 * np.eye(size)
    assert_allclose(inverse_of(matrix), np.linalg.inv(matrix), atol=1e-6)


@pytest.mark.parametrize("size", [16, 48, 64])
@pytest.mark.parametrize("rank", [1, 3, 12])
def test_the_least_ridge_keeps_the_inverse_of_a_singular_matrix_accurate(size, rank):
    matrix = normals(size, rank) @ normals(size, rank).T
    matrix += LEAST_RIDGE * np.trace(matrix) * np.eye(size, dtype=np.float32)
    exact = np.linalg.inv(matrix.astype(float))
    assert np.linalg.norm(inverse_of(matrix) - exact, 2) < 0.1 * np.linalg.norm(exact, 2)
