"""Reads the code of a user's getter or rule, to learn what it does without calling it."""

import dis
import functools
import re
from itertools import islice
from operator import attrgetter, itemgetter
from types import CodeType, FunctionType
from typing import Any

import pandas

from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.overrides import function_of, known_class

from fastai.data import transforms
from fastai.data.core import L
from fastai.data.transforms import ColReader

_CONSTANTS = {str, bytes, int, float, bool, type(None), re.Pattern}
_COLLECTIONS = (dict, list, tuple, set, frozenset, L)
_MEMBERS_SEEN = 16
_PURE_BUILTINS = {"abs", "all", "any", "bool", "float", "int", "len", "list", "max", "min"}
_PURE_BUILTINS |= {"isinstance", "round", "set", "sorted", "str", "sum", "tuple"}
# Methods of rows and lists that draw random numbers.
_RANDOM_METHODS = {"sample", "shuffle"}
_EDITING_METHODS = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"}
_EDITING_OPERATIONS = ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "DELETE_", "INPLACE_")


def _operations(code: CodeType) -> list[str]:
    return [each.opname for each in dis.get_instructions(code)]


_READS_ATTRIBUTE = _operations((lambda row: row.name).__code__)
_READS_KEY = _operations((lambda row: row["name"]).__code__)


@functools.lru_cache(256)
def _name_read_by(code: CodeType) -> tuple[Any, bool] | None:
    """For code that only returns `row.name` or `row[name]`: the name, and True for `row.name`."""
    if code.co_argcount != 1 or len(code.co_varnames) != 1:
        return None
    operations, instructions = _operations(code), list(dis.get_instructions(code))
    if operations == _READS_ATTRIBUTE:
        return code.co_names[0], True
    # Since Python 3.14 a subscript is one of the binary operations.
    if operations == _READS_KEY and instructions[-2].argrepr in ("", "[]"):
        return instructions[-3].argval, False
    return None


def columns_read_by(step: Any) -> list[Any]:
    """The columns that alone decide the result of `step` for a row. Empty if they are unknown.

    Only a `ColReader` can read several columns, or name a column by its position.
    """
    kind, function = known_class(step), function_of(step)
    if kind is ColReader:
        return list(step.cols)
    found: Any = None
    if kind is transforms.AttrGetter:
        found = step.nm, True
    elif kind is transforms.ItemGetter:
        found = step.i, False
    elif type(function) in (attrgetter, itemgetter):
        name, *others = function.__reduce__()[1]
        found = None if others else (name, type(function) is attrgetter)
    elif type(function) is FunctionType and not function.__annotations__:
        found = _name_read_by(function.__code__)
    if not found or not isinstance(found[0], str):
        return []
    name, is_attribute = found
    return [] if is_attribute and ("." in name or hasattr(pandas.Series, name)) else [name]


def changes_cells(step: Any) -> bool:
    """Whether a step that reads columns returns anything other than one unchanged cell."""
    return isinstance(step, ColReader) and bool(
        step.pref or step.suff or step.label_delim is not None or len(step.cols) > 1
    )


def columns_in(view: FrameView, step: Any) -> list[Any]:
    """The names of the columns that `step` reads. Empty unless `view` has each exactly once."""
    present = view.columns
    names = [
        present[column] if isinstance(column, int) and abs(column) < len(present) else column
        for column in columns_read_by(step)
    ]
    return names if all(present.count(name) == 1 for name in names) else []


def read_columns(view: FrameView, step: Any, names: list[Any]) -> list[Any]:
    """The result of `step` for each row of `view`. `names` come from `columns_in`."""
    columns = [view.cells(name) for name in names]
    if not changes_cells(step):
        return columns[0]
    read = step._do_one  # noqa: SLF001
    columns = [[read([cell], 0) for cell in column] for column in columns]
    return columns[0] if len(columns) == 1 else [L(list(row)) for row in zip(*columns, strict=True)]


def is_self_contained(step: Any) -> bool:
    """Whether `step` uses only its item and plain data, and so is quick and not random.

    Such a step gives the same result in this process as in a worker, which has other random seeds.
    """
    function = function_of(step)
    if function is transforms.parent_label or type(function) is transforms.RegexLabeller:
        return True
    return uses_only_data(function) or bool(columns_read_by(step))


def is_repeatable(step: Any) -> bool:
    """Whether `step` always gives the same result for an item, and doesn't edit the item."""
    function = function_of(step)
    return constants_of(function) is not None and not _may_edit(function.__code__)


def uses_only_data(function: Any) -> bool:
    """Whether `function` reads only its arguments, plain data, `re` and some built-in functions."""
    values = _values_read_by(function)
    return values is not None and all(map(_is_data, values))


def constants_of(function: Any) -> list[Any] | None:
    """The code of `function` and the outside values that it reads. None if any can change."""
    values = _values_read_by(function)
    if values is None or not all(map(_is_constant, values)):
        return None
    return [function.__code__, *values]


def _is_constant(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_constant, value))
    return value is re or type(value) in _CONSTANTS


def _is_data(value: Any) -> bool:
    if not isinstance(value, _COLLECTIONS):
        return value is re or isinstance(value, tuple(_CONSTANTS))
    # A list of functions isn't data. This runs for each batch, so it checks only some members.
    members = islice(value.values() if isinstance(value, dict) else value, _MEMBERS_SEEN)
    return not any(callable(member) or hasattr(member, "random") for member in members)


def _values_read_by(function: Any) -> list[Any] | None:
    """The values of a function's globals, closure and defaults. None if they are unknown."""
    names = _global_names(function.__code__) if type(function) is FunctionType else None
    if names is None:
        return None
    scope = function.__globals__
    if not _PURE_BUILTINS.issuperset(name for name in names if name not in scope):
        return None
    values = [scope[name] for name in names if name in scope]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    return [*values, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


@functools.lru_cache(256)
def _may_edit(code: CodeType) -> bool:
    """Whether `code` may change an object in place. A tensor's in-place methods end in `_`."""
    if any(name in _EDITING_METHODS or name.endswith("_") for name in code.co_names):
        return True
    return any(
        each.opname.startswith(_EDITING_OPERATIONS)
        or (each.opname == "BINARY_OP" and each.argrepr.endswith("="))
        or (isinstance(each.argval, CodeType) and _may_edit(each.argval))
        for each in dis.get_instructions(code)
    )


@functools.lru_cache(256)
def _global_names(code: CodeType) -> set[str] | None:
    """The global names that `code` reads. None if it imports, keeps state or may be random."""
    if _RANDOM_METHODS.intersection(code.co_names):
        return None
    names = set()
    for each in dis.get_instructions(code):
        if each.opname == "LOAD_GLOBAL":
            names.add(each.argval)
        elif each.opname in ("IMPORT_NAME", "STORE_GLOBAL") or (
            each.opname == "STORE_DEREF" and each.argval in code.co_freevars
        ):
            return None
        elif isinstance(each.argval, CodeType):
            if (inner := _global_names(each.argval)) is None:
                return None
            names |= inner
    return names
