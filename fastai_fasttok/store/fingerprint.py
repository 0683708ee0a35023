"""Cache keys, which are the same in every process and differ whenever the tokens may differ."""

import builtins
import dis
import functools
import json
import re
import sys
import types
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from fastai_fasttok.recipe import Recipe, name_of
from fastai_fasttok.texts import Column, Texts, bounds_of
from fastai_fasttok.version import TOKEN_REVISION, __version__

# The results of these modules' functions depend only on their arguments and on Python's version.
_PURE_MODULES = frozenset(
    {"_functools", "_operator", "collections", "functools", "html", "itertools", "math"}
    | {"operator", "re", "string", "textwrap", "unicodedata"}
)
_IMPURE_BUILTINS = frozenset(
    {"__import__", "breakpoint", "compile", "dir", "eval", "exec", "getattr", "globals", "hash"}
    | {"id", "input", "locals", "open", "vars"}
)
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, re.RegexFlag)
_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CLASS_BOOKKEEPING = frozenset(
    {"__annotations__", "__dict__", "__doc__", "__firstlineno__", "__module__", "__weakref__"}
    | {"__slotnames__"}  # appears once an instance has been pickled
)
_HEAP_TYPE = 1 << 9
_ROWS_AT_ONCE = 512


class NoFingerprint(Exception):
    """The user's code may depend on state that a key can't cover. The message names that state."""


def recipe_key(recipe: Recipe, libraries: Sequence[str] = ()) -> str:
    code = []
    for item in recipe.code:
        try:
            code.append(_Describer().describe(item))
        except (NoFingerprint, RecursionError) as error:
            raise NoFingerprint(f"{name_of(item)} can't be fingerprinted safely: {error}") from None
    python = sys.implementation.name, *sys.version_info[:3]
    versions = [__version__, TOKEN_REVISION, *python, *libraries]
    described = json.dumps([versions, recipe.kind, recipe.settings, code])
    return xxhash.xxh3_128_hexdigest(described.encode())


def result_key(recipe_key: str, texts: Texts) -> str:
    described = [recipe_key, list(map(bool, texts.markers)), *map(_column_key, texts.columns)]
    return xxhash.xxh3_128_hexdigest(json.dumps(described).encode())


def _column_key(column: Column) -> str:
    contents, sizes = xxhash.xxh3_128(), xxhash.xxh3_128()
    for data, lengths in _utf8_of_list(column) if isinstance(column, list) else _utf8_of(column):
        contents.update(data)
        sizes.update(lengths)
    return contents.hexdigest() + sizes.hexdigest()


def _utf8_of_list(column: list[str]) -> Iterator[tuple[Any, Any]]:
    for start in range(0, len(column), _ROWS_AT_ONCE):
        texts = column[start : start + _ROWS_AT_ONCE]
        try:
            encoded = list(map(str.encode, texts))
        except UnicodeEncodeError:
            encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
        yield b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded))


def _utf8_of(column: Any) -> Iterator[tuple[Any, Any]]:
    for chunk in filter(len, column.chunks):
        bounds, data = bounds_of(chunk), chunk.buffers()[2]
        yield memoryview(data or b"")[bounds[0] : bounds[-1]], np.diff(bounds)


class _Describer:
    """Describes code as JSON data: its instructions, and every value that they can reach.

    Any unknown kind of value raises `NoFingerprint`, as a stale result is worse than a slow one.
    """

    def __init__(self) -> None:
        self._in_progress: list[int] = []

    def describe(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) in self._in_progress:
            return ["again", self._in_progress.index(id(value))]
        self._in_progress.append(id(value))
        try:
            return [type(value).__name__, *map(self.describe, self._contents(value))]
        finally:
            self._in_progress.pop()

    def _contents(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return list(value)
        if kind in (set, frozenset):
            return sorted(json.dumps(self.describe(member)) for member in value)
        if kind in (dict, OrderedDict, Counter):
            return list(value.items())
        if kind is re.Pattern:
            return [value.pattern, value.flags]
        if kind is functools.partial:
            return [value.func, value.args, value.keywords]
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        if kind is property:
            return [value.fget, value.fset]
        if kind is types.ModuleType:
            return [_pure_module(value.__name__)]
        if kind in _UNBOUND:
            return [value.__objclass__, value.__name__]
        if kind is types.CodeType:
            return _instructions(value)
        if kind in (type, types.FunctionType, types.BuiltinFunctionType) and _is_standard(value):
            return [value.__module__, value.__qualname__]
        if isinstance(value, _BOUND):
            return [value.__self__, getattr(value, "__func__", value.__name__)]
        if kind is types.FunctionType:
            return _function_contents(value)
        if kind is type and _is_plain_class(value):
            members = {k: v for k, v in vars(value).items() if k not in _CLASS_BOOKKEEPING}
            return [value.__name__, value.__bases__, members]
        if _is_plain_class(kind) and hasattr(value, "__dict__"):
            return [kind, vars(value)]
        raise NoFingerprint(f"it uses {name_of(value)}, whose state can't be read")


def _pure_module(name: str) -> str:
    if name not in _PURE_MODULES:
        raise NoFingerprint(f"it uses the module {name}")
    return name


def _is_standard(value: Any) -> bool:
    module, name = value.__module__, value.__name__
    if name in _IMPURE_BUILTINS and value is getattr(builtins, name):
        raise NoFingerprint(f"it uses {name}()")
    known = module == "builtins" or module in _PURE_MODULES
    # A wrapper copies a function's name and module, so ask the module itself.
    return known and getattr(sys.modules.get(module), name, None) is value


def _is_plain_class(kind: type) -> bool:
    """Whether the class is pure Python, so that `vars` shows an instance's whole state."""
    bases = kind.__mro__[:-1]
    in_python = all(b.__flags__ & _HEAP_TYPE and "__new__" not in vars(b) for b in bases)
    return type(kind) is type and bool(bases) and in_python


def _instructions(code: types.CodeType) -> list[Any]:
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return [code.co_code, code.co_consts, getattr(code, "co_exceptiontable", b""), signature, names]


def _function_contents(function: types.FunctionType) -> list[Any]:
    try:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        raise NoFingerprint("it uses a variable that has no value yet") from None
    scope = {**vars(builtins), **function.__globals__}
    used = {name: scope[name] for name in _global_names(function.__code__) if name in scope}
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, cells, used, vars(function)]


def _global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield name
        elif operation == "IMPORT_NAME":
            _pure_module(name)
        elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            raise NoFingerprint(f"it changes the global {name}")
        elif operation in ("LOAD_ATTR", "LOAD_METHOD") and re.fullmatch("__(?!init__).*__", name):
            raise NoFingerprint(f"it uses {name}")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)
