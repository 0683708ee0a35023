from libc.stdint cimport uint32_t

from fastai_fasttok.native.support cimport Array, Bytes

cdef enum RunKind:
    NOT_SPACE  # \S+
    WORD       # \w+

cdef int find_runs(const Bytes* text, RunKind kind, Array[uint32_t]* edges) except -1 nogil
