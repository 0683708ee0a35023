"""Loops over a corpus's flat ids, for which numpy would widen every id first."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject_GenericSetAttr
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastai_fasttok.native.support cimport Array, prefetch
from fastai_fasttok.native.tokens cimport TokenTable

cdef extern from "Python.h":
    void PyObject_GC_Track(void* container)
    void PyObject_GC_UnTrack(void* container)
    int PyGC_Disable()
    int PyGC_Enable()

cdef enum:
    AHEAD = 24  # strings lie all over memory, so each is asked for this many turns early
    FAR_AHEAD = 96  # the same for a table's entries, in loops that do next to nothing else

cdef str OUT_OF_RANGE = "The corpus holds an id or an offset that is out of range."


def add_counts(const int32_t[::1] ids, int64_t[::1] counts):
    cdef Py_ssize_t i
    with nogil:
        for i in range(ids.shape[0]):
            if <uint32_t>ids[i] >= counts.shape[0]:
                raise IndexError(OUT_OF_RANGE)
            prefetch(&counts[ids[min(i + FAR_AHEAD, ids.shape[0] - 1)]])
            counts[ids[i]] += 1


def translate(const int32_t[::1] ids, const int32_t[::1] lookup, int32_t[::1] out):
    cdef Py_ssize_t i
    if out.shape[0] != ids.shape[0]:
        raise ValueError("out must be as long as ids.")
    with nogil:
        for i in range(ids.shape[0]):
            if <uint32_t>ids[i] >= lookup.shape[0]:
                raise IndexError(OUT_OF_RANGE)
            prefetch(&lookup[ids[min(i + FAR_AHEAD, ids.shape[0] - 1)]])
            out[i] = lookup[ids[i]]


def number_new(const int32_t[::1] ids, int32_t[::1] lookup, int32_t[::1] out, int32_t number):
    """Translate `ids`, numbering those that `lookup` lacks. Gives those, as the bytes of int32."""
    cdef Py_ssize_t i
    cdef Array[int32_t] new
    if out.shape[0] != ids.shape[0]:
        raise ValueError("out must be as long as ids.")
    with nogil:
        for i in range(ids.shape[0]):
            if <uint32_t>ids[i] >= lookup.shape[0]:
                raise IndexError(OUT_OF_RANGE)
            prefetch(&lookup[ids[min(i + FAR_AHEAD, ids.shape[0] - 1)]])
            if lookup[ids[i]] < 0:
                lookup[ids[i]] = number + <int32_t>new.size
                new.push(ids[i])
            out[i] = lookup[ids[i]]
    return (<char*>new.data)[: new.size * sizeof(int32_t)] if new.size else b""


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


def spell_out(parts, list rows not None):
    """Add the rows of each part's ids, offsets and tokens to `rows`, which must be empty.

    They are hidden from the garbage collector until the last is made. It would walk through them
    all again and again, and pausing it would affect other threads and forks.
    """
    cdef TokenTable table = None
    cdef list strings = []
    try:
        for ids, offsets, itos in parts:
            if type(itos) is not TokenTable:
                add_hidden_rows(ids, offsets, itos, None, rows)
                continue
            if itos is not table:
                table, strings = itos, []
            # The rows share their strings, unless they are too few to pay for a place for each.
            if 8 * len(ids) > (missing := len(table) - len(strings)):
                strings += [None] * missing
            add_hidden_rows(ids, offsets, strings, table, rows)
    finally:
        for row in rows:
            PyObject_GC_Track(<void*>row)


cdef add_hidden_rows(
    const int32_t[::1] ids, const int64_t[::1] offsets, list itos, TokenTable table, list rows
):
    """The tokens that `itos` lacks, or has None for, come from `table`."""
    cdef Py_ssize_t row, i, start, stop
    cdef list tokens
    if itos is None:
        raise TypeError("Expected a list of tokens, got None")
    for row in range(offsets.shape[0] - 1):
        start, stop = offsets[row], offsets[row + 1]
        if not 0 <= start <= stop <= ids.shape[0]:
            raise IndexError(OUT_OF_RANGE)
        tokens = PyList_New(stop - start)
        PyObject_GC_UnTrack(<void*>tokens)
        for i in range(start, stop):
            if i & 0xFFFFF == 0xFFFFF:
                PyErr_CheckSignals()
            if i + AHEAD < ids.shape[0] and <uint32_t>ids[i + AHEAD] < len(itos):
                prefetch(PyList_GET_ITEM(itos, ids[i + AHEAD]))
            if <uint32_t>ids[i] < len(itos):
                token = <object>PyList_GET_ITEM(itos, ids[i])
                if token is None and table is not None:
                    token = itos[ids[i]] = table.spell(ids[i])
            elif table is not None:
                token = table.spell(<uint32_t>ids[i])
            else:
                raise IndexError(OUT_OF_RANGE)
            Py_INCREF(token)
            PyList_SET_ITEM(tokens, i - start, token)
        rows.append(tokens)


def row_views(ids, const int64_t[::1] offsets, object[::1] out):
    """Set `out` to the rows of the array `ids`."""
    cdef Py_ssize_t row
    stop = offsets[0]
    for row in range(min(out.shape[0], offsets.shape[0] - 1)):
        if row & 0xFFFF == 0xFFFF:
            PyErr_CheckSignals()
        start, stop = stop, <object>offsets[row + 1]
        out[row] = ids[slice(start, stop)]


def numbered_objects(kind, const int64_t[::1] numbers, str number, dict shared not None):
    """Instances of a plain class, each with one of `numbers` as `number` and the attributes `shared`."""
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
