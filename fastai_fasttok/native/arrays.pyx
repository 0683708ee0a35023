"""Loops over a corpus's flat ids, which numpy would first widen from int32 to int64."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject_GenericSetAttr
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from fastai_fasttok.native.support cimport Array, load_relaxed, prefetch, store_release, unlikely
from fastai_fasttok.native.tokens cimport TokenTable

include "edits.pxi"

cdef extern from "<algorithm>" namespace "std":
    const int64_t* upper_bound(const int64_t* first, const int64_t* last, int64_t value)

cdef extern from "Python.h":
    void PyObject_GC_Track(void* container)
    void PyObject_GC_UnTrack(void* container)
    int PyGC_Disable()
    int PyGC_Enable()

cdef enum:
    AHEAD = 24  # strings lie all over memory, so each is prefetched this many iterations early
    FAR_AHEAD = 96  # the same for a table's entries, in loops that do next to nothing else
    BLOCK = 512  # ids that are counted together, once their counts have been prefetched

ctypedef fused Integer:
    int8_t
    int32_t
    int64_t

cdef str OUT_OF_RANGE = "The corpus holds an id or an offset that is out of range."


def add_counts(const int32_t[::1] ids, int64_t[::1] counts):
    cdef size_t i, size = ids.shape[0], known = counts.shape[0]
    cdef const int32_t* source = &ids[0]
    cdef int64_t* totals = &counts[0]
    with nogil:
        for i in range(size):
            if <uint32_t>source[i] >= known:
                raise IndexError(OUT_OF_RANGE)
            if i + FAR_AHEAD < size:
                prefetch(totals + source[i + FAR_AHEAD])
            totals[source[i]] += 1


def copy_runs(
    const int32_t[:] source,
    const int64_t[:] starts,
    const int64_t[:] lengths,
    Integer[:] out,
    const int64_t[:] targets,
):
    """Copy each run of `source` to its target index in `out`. numpy would need an index per id."""
    cdef Py_ssize_t run, i, start, length, target
    cdef bint is_plain_copy = Integer is int32_t and source.strides[0] == out.strides[0] == 4
    if not starts.shape[0] == lengths.shape[0] == targets.shape[0]:
        raise ValueError("Each run needs a start, a length and a target.")
    with nogil:
        for run in range(starts.shape[0]):
            start, length, target = starts[run], lengths[run], targets[run]
            if min(start, length, target) < 0 or length > min(source.shape[0] - start, out.shape[0] - target):
                raise IndexError("A run of ids is out of range.")
            if is_plain_copy:
                memcpy(&out[target], &source[start], length * sizeof(int32_t))
            else:
                for i in range(length):
                    out[target + i] = <Integer>source[start + i]


def write_numbers(const int32_t[::1] ids, const int32_t[::1] numbers, int32_t[::1] out, int64_t[::1] counts):
    """Write each id's number to `out`, and count it unless `counts` is None.

    `numbers` has each id's number plus 1, or 0, and another thread may be setting them. An id that
    has no number, or none that `counts` has room for, is written as it is. Returns the indices of
    those, as the bytes of int64.
    """
    cdef size_t i, block, found, size = ids.shape[0], known = numbers.shape[0]
    cdef const uint32_t* source = <const uint32_t*>&ids[0]
    cdef uint32_t* table = <uint32_t*>&numbers[0]
    cdef int32_t* target = &out[0]
    cdef int64_t* totals = <int64_t*>NULL if counts is None else &counts[0]
    cdef uint32_t number, limit = 0x7FFFFFFF if counts is None else counts.shape[0]
    cdef uint32_t[BLOCK] to_count
    cdef Array[int64_t] left
    if out.shape[0] != ids.shape[0]:
        raise ValueError("out must be as long as ids.")
    with nogil:
        left.reserve(1)
        for block in range(size // BLOCK + 1):
            found = 0
            for i in range(block * BLOCK, min(block * BLOCK + BLOCK, size)):
                if i + FAR_AHEAD < size:
                    prefetch(table + source[i + FAR_AHEAD])
                number = load_relaxed(table + source[i]) - 1 if source[i] < known else limit
                if unlikely(number >= limit):
                    number = source[i]
                    left.push(i)
                elif totals != NULL:
                    prefetch(totals + number)
                    to_count[found] = number
                    found += 1
                target[i] = number
            for number in to_count[:found]:
                totals[number] += 1
    return (<char*>left.data)[: left.size * sizeof(int64_t)]


def set_numbers(const int32_t[::1] ids, const int32_t[::1] values, int32_t[::1] numbers):
    """Give `ids` these numbers, in the form that `write_numbers` may be reading meanwhile."""
    cdef Py_ssize_t i
    for i in range(min(ids.shape[0], values.shape[0])):
        if <uint32_t>ids[i] >= numbers.shape[0]:
            raise IndexError(OUT_OF_RANGE)
        store_release(&numbers[ids[i]], <int32_t>(values[i] + 1))


def mark_numbered(const int32_t[::1] ids, uint8_t[::1] is_numbered):
    """Set the flags of `ids`. Returns the ids whose flag was not set yet, as the bytes of int32."""
    cdef Py_ssize_t i
    cdef Array[int32_t] found
    found.reserve(1)
    for i in range(ids.shape[0]):
        if <uint32_t>ids[i] >= is_numbered.shape[0]:
            raise IndexError(OUT_OF_RANGE)
        if not is_numbered[ids[i]]:
            is_numbered[ids[i]] = 1
            found.push(ids[i])
    return (<char*>found.data)[: found.size * sizeof(int32_t)]


def count_characters(list values not None, int64_t[::1] out):
    """Set `out` to each string's length. False if any value is not exactly a `str`."""
    cdef Py_ssize_t i, count = min(len(values), out.shape[0])
    for i in range(count):
        if i + AHEAD < count:
            prefetch(PyList_GET_ITEM(values, i + AHEAD))
        if type(values[i]) is not str:
            return False
        out[i] = len(<str>values[i])
    return True


def to_strings(parts, list rows not None):
    """Add the rows of each part's ids, offsets and tokens to `rows`, which must be empty.

    The rows are hidden from the garbage collector until the last is made. The collector would walk
    through them again and again, and pausing it would affect other threads and forks.
    """
    try:
        for ids, offsets, itos in parts:
            add_hidden_rows(ids, offsets, itos.as_list() if hasattr(itos, "as_list") else itos, rows)
    finally:
        for row in rows:
            PyObject_GC_Track(<void*>row)


cdef add_hidden_rows(const int32_t[::1] ids, const int64_t[::1] offsets, itos, list rows):
    cdef Py_ssize_t row, start, stop
    for row in range(offsets.shape[0] - 1):
        start, stop = offsets[row], offsets[row + 1]
        if not 0 <= start <= stop <= ids.shape[0]:
            raise IndexError(OUT_OF_RANGE)
        PyErr_CheckSignals()
        if type(itos) is TokenTable:
            tokens = (<TokenTable>itos).to_strings(&ids[0] + start, stop - start)
        else:
            tokens = listed_strings(<list?>itos, &ids[0] + start, stop - start)
        rows.append(tokens)
        PyObject_GC_UnTrack(<void*>tokens)


cdef list listed_strings(list itos, const int32_t* ids, Py_ssize_t count):
    cdef Py_ssize_t i
    cdef list tokens = PyList_New(count)
    for i in range(count):
        if <uint32_t>ids[i] >= len(itos):
            raise IndexError(OUT_OF_RANGE)
        prefetch(PyList_GET_ITEM(itos, ids[i]))
    for i in range(count):
        token = itos[ids[i]]
        Py_INCREF(token)
        PyList_SET_ITEM(tokens, i, token)
    return tokens


def numbered_objects(kind, const int64_t[::1] numbers, str number, dict shared not None):
    """For each of `numbers`, a `kind` that has it in the attribute `number`, and has `shared` too."""
    cdef Py_ssize_t i
    cdef list made = [], attributes = list(shared.items())
    new = object.__new__
    # No Python code runs in between, so no other thread, and no fork, finds the collector off.
    cdef bint was_collecting = PyGC_Disable()
    try:
        for i in range(numbers.shape[0]):
            instance = new(kind)
            PyObject_GenericSetAttr(instance, number, numbers[i])
            for name, value in attributes:
                PyObject_GenericSetAttr(instance, name, value)
            made.append(instance)
    finally:
        if was_collecting:
            PyGC_Enable()
    return made


def swap_down(int64_t[::1] values, const uint32_t[::1] draws):
    """Run `random.shuffle`'s loop until `draws` are used up. Returns how many values remain.

    As in Python, a draw's highest bits choose an index, and a draw that is too large is skipped.
    """
    cdef Py_ssize_t i, chosen, remaining = values.shape[0]
    cdef int bits = int(remaining).bit_length()
    if bits > 32 or draws.shape[0] >= remaining:
        raise ValueError("There must be more values than draws, and fewer than 2**32.")
    with nogil:
        for i in range(draws.shape[0]):
            chosen = draws[i] >> (32 - bits)
            if chosen < remaining:
                remaining -= 1
                values[chosen], values[remaining] = values[remaining], values[chosen]
                if remaining >> (bits - 1) == 0:
                    bits -= 1
    return remaining


def take_from_shards(list shards not None, const int64_t[::1] starts, const int64_t[::1] positions, int32_t[::1] out):
    """Set `out` to the ids at `positions`. With numpy, each shard would cost several calls.

    Shard `i` holds the positions from `starts[i]` up to `starts[i + 1]`. Its `ids` are not read
    unless one of them is needed.
    """
    cdef Py_ssize_t i, shard, count = starts.shape[0] - 1
    cdef int64_t position, start = 0, stop = 0
    cdef const int32_t[::1] ids
    cdef Array[const int32_t*] pointers
    loaded = []  # keeps alive what `pointers` point into
    pointers.extend_to(count)
    for i in range(min(positions.shape[0], out.shape[0])):
        position = positions[i]
        if not start <= position < stop:
            shard = upper_bound(&starts[0], &starts[count] + 1, position) - &starts[0] - 1
            if not 0 <= shard < min(count, len(shards)):
                raise IndexError(position)
            start, stop = starts[shard], starts[shard + 1]
            if pointers[shard] == NULL:
                loaded.append(shards[shard].ids)
                ids = loaded[len(loaded) - 1]
                if ids.shape[0] != stop - start:
                    raise ValueError(f"Shard {shard} doesn't have the number of ids that is listed for it.")
                pointers[shard] = &ids[0]
        out[i] = pointers[shard][position - start]
