"""Copies of a module or function that later training leaves alone.

`copy.deepcopy` does not serve. It shares a function, and so all that the function closes over. It
refuses a module that keeps a result with a graph, and it would copy a trainer that a module names.
"""

import copy
import dis
import sys
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import cache, partial
from itertools import islice
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from logz.diagnostics import InputError

_LIBRARIES = {"logz", "numpy", "scipy", "torch", *sys.stdlib_module_names}
_LOOKED_AT = 100  # members of an object, for a module; a longer list holds data


def torch_module() -> Any:
    """Import PyTorch, which is optional."""
    try:
        import torch
    except ImportError:
        raise InputError("logz.Energy needs PyTorch: pip install 'logz-tracker[torch]'.") from None
    return torch


class _Depth(IntEnum):
    """Where a value was found. Below the top, a plain object is copied only for its modules."""

    TOP = 0
    OBJECT = 1
    REGISTERED = 2  # with a module, as a parameter or a buffer
    MODULE = 3  # here a tensor that is no parameter or buffer is a setting, or a cached result


class Snapshot:
    """A copy of a callable, with every module in it in evaluation mode.

    It follows modules, containers, bound methods, partials, and the closures, defaults and globals
    of functions, and the objects that hold modules. The rest is shared.

    Attributes
    ----------
    function : callable
    tensors : dict
        The copy's floating-point tensors that training may change, by their path. Tied ones appear
        once. None needs a gradient, and those of half precision have become float32.
    loose : set of str
        The paths of those that are neither parameters nor buffers, such as a data set or a loss.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._torch, self._copies = torch_module(), dict[int, Any]()
        self.tensors: dict[str, Any] = {}
        self.loose: set[str] = set()
        with self._torch.inference_mode(False):  # autograd cannot use a tensor that is made in it
            self.function = self._copy(function, "", _Depth.TOP)

    def _copy(self, value: Any, path: str, depth: _Depth) -> Any:
        if value is None or isinstance(value, int | float | str | type | ModuleType):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = self._made(value, path, depth)
        return self._copies[id(value)]

    def _made(self, value: Any, path: str, depth: _Depth) -> Any:
        torch, kind = self._torch, type(value)
        if kind in (dict, OrderedDict):
            twin = self._copies[id(value)] = kind()
            twin.update(self._items(value, path, depth))
            return twin
        if kind in (list, tuple):
            return kind(self._items(dict(enumerate(value)), path, depth).values())
        if isinstance(value, tuple) and hasattr(kind, "_make"):
            return kind._make(self._items(dict(enumerate(value)), path, depth).values())
        if isinstance(value, torch.Tensor):
            return self._tensor(value, path, depth)
        if isinstance(value, np.ndarray):
            return value.copy()
        if isinstance(value, torch.nn.Module):
            return self._module(value, path)
        if kind is FunctionType:
            return self._function(value, path, depth)
        if kind is MethodType:
            return MethodType(
                *(self._copy(each, path, depth) for each in (value.__func__, value.__self__))
            )
        if kind is partial:
            parts = value.func, value.args, value.keywords
            function, arguments, keywords = (self._copy(each, path, depth) for each in parts)
            return partial(function, *arguments, **keywords)
        # A copy's finaliser would close what the original still uses.
        foreign = kind.__module__.startswith("logz.") or hasattr(kind, "__del__")
        wanted = depth == _Depth.TOP or (depth == _Depth.OBJECT and self._holds_module(value))
        if not wanted or foreign or not hasattr(value, "__dict__"):
            return value
        with suppress(TypeError, AttributeError, RecursionError):
            if (twin := copy.copy(value)) is not value:
                self._copies[id(value)] = twin
                vars(twin).update(self._items(vars(value), path, _Depth.OBJECT))
                return twin
        return value

    def _holds_module(self, value: Any, depth: int = 3) -> bool:
        if isinstance(value, self._torch.nn.Module):
            return True
        if not depth or isinstance(value, type | ModuleType):
            return False
        inner = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        held = value if isinstance(value, list | tuple) else inner.values()
        return any(self._holds_module(each, depth - 1) for each in islice(held, _LOOKED_AT))

    def _items(self, items: Any, path: str, depth: _Depth) -> dict[Any, Any]:
        return {key: self._copy(each, f"{path}.{key}", depth) for key, each in items.items()}

    def _tensor(self, value: Any, path: str, depth: _Depth) -> Any:
        twin, parameter = value.detach().clone(), self._torch.nn.Parameter
        if not twin.is_floating_point():
            return twin
        twin = twin.float() if twin.element_size() < 4 else twin
        if isinstance(value, parameter) or (value.requires_grad and value.is_leaf):
            twin = parameter(twin, requires_grad=False)
        elif depth == _Depth.MODULE or twin.is_sparse or twin.isinf().any():  # as in a mask
            return twin
        name = path.strip(".").replace("/", "_") or "parameter"
        while name in self.tensors:
            name += "_"
        self.tensors[name] = twin
        if depth < _Depth.REGISTERED and not isinstance(twin, parameter):
            self.loose.add(name)
        return twin

    def _module(self, module: Any, path: str) -> Any:
        nn, jit = self._torch.nn, self._torch.jit
        if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            return self._copy(module.module, path, _Depth.MODULE)
        if "_orig_mod" in module._modules:  # torch.compile's wrapper
            return self._copy(module._orig_mod, path, _Depth.MODULE)
        if isinstance(module, jit.ScriptModule):  # its tensors are not held in Python
            with self._torch.no_grad():
                twin = copy.deepcopy(module).eval()
            for name, each in [*twin.named_parameters(), *twin.named_buffers()]:
                if each.detach_().is_floating_point():
                    self.tensors[f"{path}.{name}".strip(".")] = each
            return twin
        twin = self._copies[id(module)] = object.__new__(type(module))
        depths = dict.fromkeys(("_parameters", "_buffers"), _Depth.REGISTERED)
        depths["_modules"] = _Depth.MODULE
        own = vars(module) | {"training": False, "_compiled_call_impl": None}
        for name, depth in depths.items():
            vars(twin)[name] = self._items(own.pop(name), path, depth)
        vars(twin).update(self._items(own, path, _Depth.MODULE))
        return twin

    def _function(self, function: Any, path: str, depth: _Depth) -> Any:
        if plain := getattr(function, "_torchdynamo_orig_callable", None):  # torch.compile's
            return self._copy(plain, path, depth)
        code, names, cells = function.__code__, function.__globals__, function.__closure__ or ()
        library = names.get("__name__", "").partition(".")[0] in _LIBRARIES
        used = {} if library else {name: names[name] for name in _globals(code) if name in names}
        depth, names = max(depth, _Depth(library)), dict(names) if used else names
        new_cells = tuple(CellType() for _ in cells)
        twin = self._copies[id(function)] = FunctionType(code, names, None, None, new_cells)
        names.update(self._items(used, path, depth))
        for name, old, new in zip(code.co_freevars, cells, new_cells, strict=True):
            if old != CellType():  # a variable that has yet to be assigned
                new.cell_contents = self._copy(old.cell_contents, f"{path}.{name}", depth)
        twin.__defaults__ = self._copy(function.__defaults__, path, depth)
        twin.__kwdefaults__ = self._copy(function.__kwdefaults__, path, depth)
        vars(twin).update(vars(function))
        return twin


@cache
def _globals(code: CodeType) -> tuple[str, ...]:
    """Return the global names that some code reads, or that the code within it does."""
    read = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return (*read, *(name for each in inner for name in _globals(each)))
