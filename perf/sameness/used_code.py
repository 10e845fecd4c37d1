"""Reduces a Python file to the code that a cell used, so that other edits do not count."""

import ast
import warnings
from collections.abc import Collection

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def used_code(source: bytes, functions: Collection[str] | None, keeps_docstrings: bool = False) -> str | None:
    """Return the file's syntax tree as text, without the bodies of other functions. None if it does not compile.

    `functions` are dotted names, such as `Block.forward`, and None stands for all. Signatures and decorators always
    stay, since they run at import.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(source)
            compile(module, "", "exec", dont_inherit=True)
        _prune(module, "", functions, keeps_docstrings)
        return ast.dump(module)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _prune(node: ast.AST, scope: str, functions: Collection[str] | None, keeps_docstrings: bool) -> None:
    if isinstance(node, _Function | ast.ClassDef):
        scope = f"{scope}.{node.name}".lstrip(".")
    if isinstance(node, _Function | ast.ClassDef | ast.Module):
        docstring = node.body[: ast.get_docstring(node, clean=False) is not None]
        body = node.body[len(docstring) :]
        if isinstance(node, _Function) and functions is not None and scope not in functions:
            # A generator is called without running, and would run if it stopped being one.
            is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
            body = [ast.Pass()] * is_generator
        node.body = [*docstring, *body] if keeps_docstrings else body
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            _prune(child, scope, functions, keeps_docstrings)
