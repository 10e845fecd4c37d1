"""The rules that propose an edit of one line. They read only its syntax, so every edit must then be tried."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drperf.perf.diagnose.patches import Insertion, lines_of
from drperf.perf.model.reasons import Reason

_SHAPES = "torch.fx.experimental.symbolic_shapes"
_COMPILING = "torch.compiler.is_compiling()"
_LOGS = re.compile(
    r"(\w+\.)*(print|pprint)|warnings\.warn|sys\.std(out|err)\.write"
    r"|(?i:.*log.*)\.(debug|info|warn|warning|error|exception|critical|log)(_once|_advice)?"
)
# Calls that only read, so that a log line with them in it can be left out.
_READS = {
    *("len", "str", "repr", "type", "tuple", "list", "int", "float", "bool", "round", "format", "join", "getattr"),
    *("size", "dim", "numel", "item", "tolist", "detach", "cpu", "abs", "sum", "mean", "std", "min", "max", "norm"),
    *("any", "all", "isnan", "isinf", "isfinite", "getLogger"),
}
_MOST_TESTS = 3
_CONDITIONAL_CALLS = re.compile(r"(?i)\w*drop\w*|clamp\w*|clip_?|where|masked_fill_?|nan_to_num_?|m(in|ax)imum")


class Edit(NamedTuple):
    summary: Reason
    insertions: frozenset[Insertion]
    objection: Reason | None = None  # why it is not even tried


class Source:
    """A Python file. One that cannot be parsed gets no edits."""

    def __init__(self, file: str, text: str) -> None:
        self._file, self._text, self._lines = file, text, lines_of(text)
        self._newline = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
        try:
            self._tree = ast.parse(text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError, RecursionError):
            self._tree = ast.Module([], [])

    def default_branch(self, line: int, expression: str, answer: bool, may_guard: bool) -> Iterator[Edit]:
        """Edits that make a test on this line take one side wherever the size is not known, the example's first.

        With `may_guard`, backed mode still asks, and keeps both sides at the price of a guard.
        """
        tests = sorted(self._tests(line), key=lambda test: -_likeness(test, expression))[:_MOST_TESTS]
        objection = self._untestable(line)
        for test, side in ((test, side) for side in (answer, not answer) for test in tests):
            name = f"guard_or_{str(side).lower()}" if may_guard else f"statically_known_{str(not side).lower()}"
            call = name if may_guard or not side else f"not {name}"
            insertions = {*self._wrapped(test, call), *self._import(f"from {_SHAPES} import {name}", name, line)}
            summary = Reason("fix_default", function=name, test=ast.unparse(test))
            yield Edit(summary, frozenset(insertions), objection)

    def check_instead_of_raise(self, line: int) -> Iterator[Edit]:
        """An edit that tells the compiler that an `if` which only raises is not taken. Eager raises as before."""
        statement = self._statement(line)
        if isinstance(statement, ast.If) and isinstance(statement.body[0], ast.Raise) and self._starts_line(statement):
            test = statement.test
            parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
            checks = [f"torch._check({_negated(part)})" for part in parts]
            yield Edit(Reason("fix_check", check=checks[0]), self._before(statement, f"if {_COMPILING}:", checks))

    def check_multiple(self, line: int) -> Iterator[Edit]:
        """An edit that states a remainder of zero, which the marks on the inputs cannot tell torch."""
        statement = self._statement(line)
        for node in _header(statement) if statement and self._starts_line(statement) else ():
            if statement and isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
                check = f"torch._check({ast.unparse(node)} == 0)"
                summary = Reason("fix_check", check=check)
                yield Edit(summary, self._before(statement, f"if {_COMPILING}:", [check]))
                return

    def skip_logging(self, line: int) -> Iterator[Edit]:
        """An edit that leaves out, in compiled code, a log line or an `if` that only logs."""
        statement = self._statement(line)
        if statement is None:
            return
        imports = self._import("import torch", "torch", line)
        if isinstance(statement, ast.If) and not statement.orelse and _only_reads(statement.test):
            if all(map(_is_logging, statement.body)):
                insertions = self._around(statement.test, f"not {_COMPILING} and (", ")")
                yield Edit(Reason("fix_logging"), frozenset({*insertions, *imports}))
        elif _is_logging(statement) and self._starts_line(statement):
            indent, unit = self._indent(statement)
            in_strings = {
                number
                for node in ast.walk(statement)
                if isinstance(node, (ast.Constant, ast.JoinedStr)) and self._is_triple_quoted(node)
                for number in range(node.lineno + 1, (node.end_lineno or 0) + 1)
            }
            numbers = [n for n in range(statement.lineno, (statement.end_lineno or 0) + 1) if n not in in_strings]
            guard = self._at(self._offset(statement.lineno), f"{indent}if not {_COMPILING}:{self._newline}", 1)
            shifts = (self._at(self._offset(number), unit, 2) for number in numbers)
            yield Edit(Reason("fix_logging"), frozenset({guard, *shifts, *imports}))

    def expand_attention_mask(self, line: int) -> Iterator[Edit]:
        """An edit that gives attention a mask of the query's batch, so that it need not ask whether that is 1."""
        statement = self._statement(line)
        for call in _header(statement) if statement else ():
            if statement and isinstance(call, ast.Call) and "scaled_dot_product_attention" in ast.unparse(call.func):
                given = dict(zip(("query", "key", "value", "attn_mask"), call.args, strict=False))
                given |= {each.arg or "": each.value for each in call.keywords}
                if {"query", "attn_mask"} <= given.keys():
                    yield self._expanded(statement, given["attn_mask"], _operand(given["query"]))

    def _expanded(self, statement: ast.stmt, mask: ast.expr, query: str) -> Edit:
        # A view of stride 0 only moves the question into Inductor, so it is a copy.
        expand = f".expand({query}.shape[0], -1, -1, -1).contiguous()"
        if isinstance(mask, ast.Name) and self._starts_line(statement):
            test = f"if {_COMPILING} and {mask.id} is not None and {mask.id}.dim() == 4:"
            return Edit(Reason("fix_mask"), self._before(statement, test, [f"{mask.id} = {mask.id}{expand}"]))
        before, after = (
            f"(_mask{expand} if (_mask := ",
            f") is not None and _mask.dim() == 4 and {_COMPILING} else _mask)",
        )
        imports = self._import("import torch", "torch", statement.lineno)
        return Edit(Reason("fix_mask"), frozenset({*self._around(mask, before, after), *imports}))

    def _untestable(self, line: int) -> Reason | None:
        """Object if just one side of an `if` has work that may do nothing to the inputs that a fix is tried on."""
        statement = self._statement(line)
        if not isinstance(statement, ast.If):
            return None
        other = statement.orelse
        if not other and isinstance(statement.body[-1], ast.Return):
            blocks = (
                each for node in ast.walk(self._tree) for _, each in ast.iter_fields(node) if isinstance(each, list)
            )
            other = next(block[block.index(statement) + 1 :] for block in blocks if statement in block)
        found = [_conditional_work(side) for side in (statement.body, other)]
        return Reason("doubt_one_sided", work=found[0] or found[1]) if bool(found[0]) != bool(found[1]) else None

    def _tests(self, line: int) -> list[ast.expr]:
        """The comparisons in the statements at this line, and whatever else they take as true or false."""
        statements = self._statements(line)
        tested = [each.test for each in statements if isinstance(each, (ast.If, ast.While, ast.Assert))]
        nodes = [node for each in statements for node in _header(each)]
        for node in nodes:
            if isinstance(node, ast.BoolOp):
                tested += node.values
            elif isinstance(node, ast.IfExp):
                tested.append(node.test)
            elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
                tested.append(node.operand)
        comparisons = [node for node in nodes if isinstance(node, ast.Compare) and _may_compare_sizes(node)]
        return [*comparisons, *(each for each in tested if isinstance(each, (ast.Name, ast.BinOp, ast.Subscript)))]

    def _wrapped(self, test: ast.expr, call: str) -> list[Insertion]:
        if isinstance(test, ast.Compare) and len(test.ops) > 1:  # `a < b < c` branches between its two halves
            middles = test.comparators[:-1]
            splits = (self._at(self._end(each), f") and {call}({ast.unparse(each)}", 0) for each in middles)
            return [*self._around(test, f"({call}(", "))"), *splits]
        return self._around(test, f"{call}(", ")" if isinstance(test, (ast.Compare, ast.Name)) else " != 0)")

    def _statement(self, line: int) -> ast.stmt | None:
        return next(iter(self._statements(line)), None)

    def _statements(self, line: int) -> list[ast.stmt]:
        """The innermost statement that holds the line, and any that follow it there after `;` or `:`."""
        every = (node for node in ast.walk(self._tree) if isinstance(node, ast.stmt))
        holding = [node for node in every if node.lineno <= line <= (node.end_lineno or 0)]
        start = max((node.lineno for node in holding), default=0)
        return sorted((node for node in holding if node.lineno == start), key=lambda node: node.col_offset)

    def _before(self, statement: ast.stmt, header: str, body: Sequence[str]) -> frozenset[Insertion]:
        indent, unit = self._indent(statement)
        lines = [indent + header, *(indent + unit + each for each in body), ""]
        block = self._at(self._offset(statement.lineno), self._newline.join(lines), 1)
        return frozenset({block, *self._import("import torch", "torch", statement.lineno)})

    def _import(self, statement: str, name: str, line: int) -> list[Insertion]:
        """The insertion of an import after the file's first imports, unless the name is imported there already."""
        after = 0
        for index, node in enumerate(each for each in self._tree.body if (each.end_lineno or 0) < line):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                if name in ((each.asname or each.name.partition(".")[0]) for each in node.names):
                    return []
                after = node.end_lineno or 0
            elif index == 0 and ast.get_docstring(self._tree) is not None:
                after = node.end_lineno or 0
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                break
        if not after and self._text.startswith("#!"):
            after = 1
        return [self._at(self._offset(after + 1), statement + self._newline, 0)]

    def _around(self, node: ast.expr, before: str, after: str) -> list[Insertion]:
        return [self._at(self._offset(node.lineno, node.col_offset), before, 3), self._at(self._end(node), after, 0)]

    def _starts_line(self, statement: ast.stmt) -> bool:
        """Whether a line can go before it. One cannot after `if x:` or `;`, or before `elif`."""
        start = self._offset(statement.lineno, statement.col_offset)
        return (
            not self._text[self._offset(statement.lineno) : start].strip() and self._text[start : start + 4] != "elif"
        )

    def _is_triple_quoted(self, node: ast.expr) -> bool:
        return bool(
            re.search(r"'''|\"\"\"|\\\r?\n", self._text[self._offset(node.lineno, node.col_offset) : self._end(node)])
        )

    def _indent(self, statement: ast.stmt) -> tuple[str, str]:
        """The statement's indentation, and one more level of it."""
        indent = self._text[self._offset(statement.lineno) : self._offset(statement.lineno, statement.col_offset)]
        levels = (
            node.body[0].col_offset - node.col_offset
            for node in ast.walk(self._tree)
            if isinstance(node, ast.FunctionDef) and node.body[0].lineno > node.lineno
        )
        return indent, "\t" if "\t" in indent else " " * next(levels, 4)

    def _end(self, node: ast.expr) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, line: int, column: int = 0) -> int:
        """The offset in characters. `ast` counts a line's bytes, and no byte order mark."""
        mark = line == 1 and self._text.startswith("\ufeff")
        own = self._lines[line - 1][mark:] if line <= len(self._lines) else ""
        return sum(map(len, self._lines[: line - 1])) + mark + len(own.encode()[:column].decode())

    def _at(self, offset: int, text: str, order: int) -> Insertion:
        return Insertion(self._file, offset, order, text)


def _header(statement: ast.stmt) -> Iterator[ast.AST]:
    """The statement's own expressions, without those of the statements inside it."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, (ast.expr, ast.withitem)):
            yield from ast.walk(child)


def _conditional_work(block: Sequence[ast.stmt]) -> str | None:
    """The first thing in it that acts only on some values, or only in training: a clamp, a mask, dropout."""
    nodes = [node for statement in block for node in ast.walk(statement)]
    tests = (node.test for node in nodes if isinstance(node, (ast.If, ast.IfExp, ast.While, ast.Assert)))
    in_tests = {each for test in tests for each in ast.walk(test)}
    for node in nodes:
        is_call = isinstance(node, ast.Call) and _CONDITIONAL_CALLS.fullmatch(ast.unparse(node.func).rpartition(".")[2])
        is_mask = isinstance(node, ast.Compare) and node not in in_tests and _may_compare_sizes(node)
        if is_call or is_mask or (isinstance(node, ast.Attribute) and node.attr == "training"):
            return ast.unparse(node)[:80]
    return None


def _may_compare_sizes(node: ast.Compare) -> bool:
    constants = (each.value for each in (node.left, *node.comparators) if isinstance(each, ast.Constant))
    is_order = not any(isinstance(each, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for each in node.ops)
    return is_order and all(type(each) in (int, float) for each in constants)


def _likeness(test: ast.expr, expression: str) -> int:
    """How much a test in the source looks like the compiler's expression."""
    text = ast.unparse(test)
    words, asked = (set(re.findall(r"\w+|[<>!=]=?|%", each)) for each in (text, expression))
    return 2 * len(words & asked) + bool(re.search(r"shape|size|len", text)) + isinstance(test, ast.Compare)


def _negated(test: ast.expr) -> str:
    opposites = {
        ast.Gt: ast.LtE,
        ast.GtE: ast.Lt,
        ast.Lt: ast.GtE,
        ast.LtE: ast.Gt,
        ast.Eq: ast.NotEq,
        ast.NotEq: ast.Eq,
    }
    if isinstance(test, ast.Compare) and len(test.ops) == 1 and (opposite := opposites.get(type(test.ops[0]))):
        return ast.unparse(ast.Compare(test.left, [opposite()], test.comparators))
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return ast.unparse(test.operand)
    return f"{ast.unparse(test)} == 0" if isinstance(test, ast.BinOp) else f"torch.sym_not({ast.unparse(test)})"


def _operand(node: ast.expr) -> str:
    is_simple = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))
    return ast.unparse(node) if is_simple else f"({ast.unparse(node)})"


def _is_logging(statement: ast.stmt) -> bool:
    if not (isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call)):
        return False
    return bool(_LOGS.fullmatch(ast.unparse(call.func))) and all(map(_only_reads, (*call.args, *call.keywords)))


def _only_reads(node: ast.AST) -> bool:
    called = (ast.unparse(each.func).rpartition(".")[2] for each in ast.walk(node) if isinstance(each, ast.Call))
    return _READS.issuperset(called) and not any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
