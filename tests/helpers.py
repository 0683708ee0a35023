"""Helpers that several suites share."""

import inspect


def uncovered(namespace, names, routes, fixed, unrelated):
    """The public callables, and their arguments, that a table of `routes` doesn't account for."""
    missing = []
    targets = {name: getattr(namespace, name) for name in names if name not in unrelated}
    for name, target in list(targets.items()):
        if inspect.isclass(target):
            methods = (m for m in dir(target) if m.startswith("from_"))
            targets |= {f"{name}.{method}": getattr(target, method) for method in methods}
    for name, target in targets.items():
        if not callable(target) or name in unrelated:
            continue
        tried = {key for route, options in routes if route == name for key in options}
        if all(route != name for route, _ in routes):
            missing.append(name)
        function = target.__init__ if inspect.isclass(target) else target
        for parameter in inspect.signature(function).parameters.values():
            is_named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if is_named and parameter.name not in {"self", *tried, *fixed.get(name, "").split()}:
                missing.append(f"{name}({parameter.name}=)")
    return missing


def route_id(value):
    return ",".join(value) if isinstance(value, dict) else value


def unchecked_strings(rows):
    """Arrow strings of any bytes, as a Parquet file or another library may give them."""
    import pyarrow as pa

    return pa.array(rows, pa.binary()).view(pa.string())
