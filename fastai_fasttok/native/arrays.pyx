"""Loops over a corpus's flat ids, for which numpy would widen every id first."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject_GenericSetAttr
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastai_fasttok.native.support cimport Array, prefetch

cdef extern from "Python.h":
    void PyObject_GC_Track(void* container)
    void PyObject_GC_UnTrack(void* container)
    int PyGC_Disable()
    int PyGC_Enable()

cdef enum:
    AHEAD = 24  # strings lie all over memory, so each is asked for this many turns early

cdef str OUT_OF_RANGE = "The corpus holds an id or an offset that is out of range."


def add_counts(const int32_t[::1] ids, int64_t[::1] counts):
    cdef Py_ssize_t i
    with nogil:
        for i in range(ids.shape[0]):
            if <uint32_t>ids[i] >= counts.shape[0]:
                raise IndexError(OUT_OF_RANGE)
            counts[ids[i]] += 1


def translate(const int32_t[::1] ids, const int32_t[::1] lookup, int32_t[::1] out):
    cdef Py_ssize_t i
    if out.shape[0] != ids.shape[0]:
        raise ValueError("out must be as long as ids.")
    with nogil:
        for i in range(ids.shape[0]):
            if <uint32_t>ids[i] >= lookup.shape[0]:
                raise IndexError(OUT_OF_RANGE)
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
    try:
        for ids, offsets, itos in parts:
            add_hidden_rows(ids, offsets, itos, rows)
    finally:
        for row in rows:
            PyObject_GC_Track(<void*>row)


cdef add_hidden_rows(const int32_t[::1] ids, const int64_t[::1] offsets, list itos, list rows):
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
            if <uint32_t>ids[i] >= len(itos):
                raise IndexError(OUT_OF_RANGE)
            if i + AHEAD < ids.shape[0] and <uint32_t>ids[i + AHEAD] < len(itos):
                prefetch(PyList_GET_ITEM(itos, ids[i + AHEAD]))
            token = <object>PyList_GET_ITEM(itos, ids[i])
            Py_INCREF(token)
            PyList_SET_ITEM(tokens, i - start, token)
        rows.append(tokens)


def numbered_objects(kind, Py_ssize_t count, str number, dict shared not None):
    """Instances of a plain class, each with its place as `number` and the attributes `shared`."""
    cdef Py_ssize_t i
    cdef list made = [], attributes = list(shared.items())
    new = object.__new__
    # No Python code runs in between, so no other thread, and no fork, finds the collector off.
    cdef bint was_collecting = PyGC_Disable()
    try:
        for i in range(count):
            instance = new(kind)
            PyObject_GenericSetAttr(instance, number, i)
            for name, value in attributes:
                PyObject_GenericSetAttr(instance, name, value)
            made.append(instance)
    finally:
        if was_collecting:
            PyGC_Enable()
    return made
