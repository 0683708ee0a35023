# Tells whether a list or a dict has been edited, without reading each of its items.

from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX < 0x030C0000
    static uint64_t edits_of(PyObject* dict) { return ((PyDictObject*)dict)->ma_version_tag; }
    #else
    // Counts the edits and deletions of all the dicts that have been asked about.
    static uint64_t edits = 0;
    static int count_edit(PyDict_WatchEvent, PyObject*, PyObject*, PyObject*) { return ++edits, 0; }
    static uint64_t edits_of(PyObject* dict) {
        static const int watcher = PyDict_AddWatcher(count_edit);
        if (watcher >= 0 && PyDict_Watch(watcher, dict) == 0) return edits;
        PyErr_Clear();  // Python has only a few watchers. Without one, any dict may have changed.
        return ++edits;
    }
    #endif
    """
    uint64_t edits_of(object mapping)
    PyObject** PySequence_Fast_ITEMS(object items)


def version_of(mapping):
    """A value that equals an earlier one only if this is the same mapping, and it is unedited."""
    return (id(mapping), edits_of(mapping)) if isinstance(mapping, dict) else object()


def has_items(items, list copy not None):
    """Whether `items`, a list or a tuple, equals `copy`. Quickest if both hold the same objects."""
    if type(items) is not list and type(items) is not tuple:
        raise TypeError(f"Expected a list or a tuple, got {type(items).__name__}")
    cdef size_t size = len(copy) * sizeof(void*)
    if len(items) != len(copy):
        return False
    if size and memcmp(PySequence_Fast_ITEMS(items), PySequence_Fast_ITEMS(copy), size) == 0:
        return True
    return copy == (items if type(items) is list else list(items))
