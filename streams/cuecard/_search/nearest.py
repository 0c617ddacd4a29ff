"""Vectors in FAISS: as bytes for cosines, and in a large index as sign bits too, for a quick shortlist.

Neither index is trained, so both load at once and answer the same whatever the order of writes.
"""

import faiss
import numpy as np
from numpy.typing import NDArray

from cuecard._search.rows import Mask, Rows
from cuecard._search.vectors import Codes, Floats

EXACT_LIMIT = 2000
"""The most vectors that are all compared with a query."""

_BLOCK_BITS = 512  # FAISS has a SIMD kernel for this width, twice as fast as for 384 bits
_BYTE_OFFSET = np.uint8(128)  # FAISS keeps a signed byte as its value plus this


class VectorIndex:
    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._bytes = faiss.IndexScalarQuantizer(
            dimensions, faiss.ScalarQuantizer.QT_8bit_direct_signed, faiss.METRIC_INNER_PRODUCT
        )
        self._signs = faiss.IndexBinaryFlat(-(-dimensions // _BLOCK_BITS) * _BLOCK_BITS)
        self._norms: Floats = np.empty(0, np.float32)

    @property
    def nbytes(self) -> int:
        return len(self._norms) * (self._bytes.code_size + 4) + self._signs.ntotal * self._signs.code_size

    def append(self, codes: Codes) -> None:
        self._bytes.add_sa_codes(codes.view(np.uint8) ^ _BYTE_OFFSET)
        norms = np.sqrt(np.einsum("ij,ij->i", codes, codes, dtype=np.int32), dtype=np.float32)
        self._norms = np.concatenate((self._norms, np.maximum(norms, 1)))
        if len(self._norms) > EXACT_LIMIT:
            self._signs.add(self._sign_bits(self._codes(slice(self._signs.ntotal, None))))

    def all_cosines(self, query: Codes) -> Floats:
        faiss.omp_set_num_threads(1)  # holds per thread
        vector = query.astype(np.float32)
        (found,), (rows,) = self._bytes.search(vector[None], len(self._norms))
        products = np.empty_like(found)
        products[rows] = found
        return _cosines(products, self._norms, vector)

    def cosines(self, query: Codes, rows: Rows) -> Floats:
        vector = query.astype(np.float32)
        codes = self._stored().take(rows, axis=0)
        codes ^= _BYTE_OFFSET
        return _cosines(codes.view(np.int8).astype(np.float32) @ vector, self._norms.take(rows), vector)

    def distances(self, query: Codes) -> NDArray[np.int32]:
        """A rough distance to every vector. Only for an index past `EXACT_LIMIT`."""
        faiss.omp_set_num_threads(1)
        bits = self._sign_bits(query[None])
        distances = np.empty(self._signs.ntotal, np.int32)
        # A third of the time that search() takes to keep the best few hundred in a heap.
        faiss.hammings(  # type: ignore[attr-defined]
            faiss.swig_ptr(bits),
            self._signs.xb.data(),  # type: ignore[attr-defined]
            1,
            len(distances),
            self._signs.code_size,
            faiss.swig_ptr(distances),
        )
        return distances

    def compacted(self, keep: Mask) -> "VectorIndex":
        index = VectorIndex(self._bytes.d)
        index.append(self._codes(keep))
        return index

    def _stored(self) -> NDArray[np.uint8]:
        """FAISS's own bytes, valid until the next append."""
        shape = len(self._norms), self._dimensions
        stored: NDArray[np.uint8] = faiss.rev_swig_ptr(self._bytes.codes.data(), shape[0] * shape[1])
        return stored.reshape(shape)

    def _codes(self, rows: Mask | slice) -> Codes:
        codes: Codes = (self._stored()[rows] ^ _BYTE_OFFSET).view(np.int8)
        return codes

    def _sign_bits(self, codes: Codes) -> NDArray[np.uint8]:
        """A bit for each dimension's sign. Spare bits compare pairs of dimensions."""
        width = codes.shape[1]
        pairs = min(self._signs.d - width, width // 2)
        bits = np.zeros((len(codes), self._signs.d), np.bool_)
        np.greater(codes, 0, out=bits[:, :width])
        np.greater(codes[:, :pairs], codes[:, pairs : 2 * pairs], out=bits[:, width : width + pairs])
        return np.packbits(bits, axis=1)


def _cosines(products: Floats, norms: Floats, query: Floats) -> Floats:
    # Sums of products of bytes are exact in float32, so a vector's row cannot change its result.
    cosines: Floats = products / (norms * np.float32(max(np.sqrt(query.dot(query)), 1)))
    return cosines
