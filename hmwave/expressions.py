"""Safe arithmetic on numbers, text and NumPy arrays, for constraints, derived values and readers.

The text is checked once and rewritten as a tree of constants, names and calls of the functions
here. simpleeval walks that tree, so nothing else of Python can be reached.
"""

import ast
import inspect
import math
import operator
import re
import threading
from collections.abc import Callable, Mapping
from functools import cache, reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from simpleeval import SimpleEval

from hmwave.errors import suggestion

Functions: TypeAlias = Mapping[str, Callable[..., Any]]

MAX_LENGTH = 10_000
MAX_DEPTH = 150
_BOOLEANS = {"true": True, "false": False}


def is_text(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "UTO"


def _number_or_nan(cell: Any) -> float:
    try:
        return float(_BOOLEANS.get(str(cell).lower(), cell))
    except (TypeError, ValueError):
        return math.nan


def _parsed(text: Any) -> Any:
    return np.vectorize(cache(_number_or_nan), otypes=[float])(text)


def numeric(value: Any) -> Any:
    """`value` fit for arithmetic. Arrays become floats, since their integers would wrap round."""
    if isinstance(value, int | float):
        return value
    array = np.asarray(value)
    if not is_text(array):
        return array.item() if array.ndim == 0 else array.astype(float, copy=False)
    numbers = _parsed(array)
    for cell in array[np.isnan(numbers)]:
        if str(cell).lower() != "nan":
            raise ValueError(f"'{str(cell)[:60]}' is not a number")
    return numbers


def truth(value: Any) -> Any:
    """`value` as a condition, which does not hold where it is missing."""
    array = np.asarray(value)
    return array if array.dtype == bool else np.abs(numeric(array)) > 0


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(numeric(x))


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: function(numeric(a), numeric(b))


def _fold(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b, *more: reduce(function, map(numeric, (a, b, *more)))


def _comparison(compare: Callable[..., Any]) -> Callable[..., Any]:
    def compared(a: Any, b: Any) -> Any:
        if is_text(a) == is_text(b):
            return compare(a, b)
        if compare in (operator.eq, operator.ne):  # a word is merely unequal to a number
            return compare(*(_parsed(side) if is_text(side) else side for side in (a, b)))
        return compare(numeric(a), numeric(b))

    return compared


def _power(base: Any, exponent: Any) -> Any:
    whole = isinstance(base, int) and isinstance(exponent, int)
    if whole and 0 <= exponent * max(base.bit_length(), 1) <= 128:
        return base**exponent
    return np.float_power(base * 1.0, exponent * 1.0)


def _whole(x: Any) -> Any:
    """A lone whole number as an int, so that a template shows 75 and not 75.0."""
    return int(x) if np.ndim(x) == 0 and np.isfinite(x) else x


def _round(x: Any, digits: int = 0) -> Any:
    return np.round(numeric(x), int(digits)) if digits else _whole(np.round(numeric(x)))


_SIMPLE = "exp expm1 log log1p log2 log10 sqrt abs sign sin cos tan tanh isfinite"
FUNCTIONS: Functions = {
    **{name: _unary(getattr(np, name)) for name in _SIMPLE.split()},
    "floor": _unary(lambda x: _whole(np.floor(x))),
    "ceil": _unary(lambda x: _whole(np.ceil(x))),
    "int": _unary(lambda x: _whole(np.trunc(x))),
    "round": _round,
    "min": _fold(np.minimum),
    "max": _fold(np.maximum),
    "where": lambda condition, yes, no: np.where(truth(condition), yes, no),
    "pi": lambda: math.pi,
}

# Keyed by the class names of `ast`. A set of functions may replace them.
OPERATORS: Functions = {
    "Add": _binary(operator.add),
    "Sub": _binary(operator.sub),
    "Mult": _binary(operator.mul),
    "Div": _binary(np.divide),
    "FloorDiv": _binary(np.floor_divide),
    "Mod": _binary(np.mod),
    "Pow": _binary(_power),
    "USub": _unary(operator.neg),
    "UAdd": numeric,
    "Not": lambda x: np.logical_not(truth(x)),
    "And": lambda *parts: reduce(np.logical_and, map(truth, parts)),
    "Or": lambda *parts: reduce(np.logical_or, map(truth, parts)),
    "IfExp": FUNCTIONS["where"],
    "Eq": _comparison(operator.eq),
    "NotEq": _comparison(operator.ne),
    "Lt": _comparison(operator.lt),
    "LtE": _comparison(operator.le),
    "Gt": _comparison(operator.gt),
    "GtE": _comparison(operator.ge),
    "In": lambda x, *options: OPERATORS["Or"](*(OPERATORS["Eq"](x, one) for one in options)),
    "NotIn": lambda x, *options: np.logical_not(OPERATORS["In"](x, *options)),
}

_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')
      | `(?P<quoted>[^`]+)`
      | (?P<date>\d{4}-\d\d?-\d\d?)(?:(?P<clock>[T\ ]\d\d?:[\d:.]+(?:Z|[-+]\d\d:\d\d)?)|\b(?!\.))
      | (?P<span>(?:\d+\.?\d*(?:ms|min|mo|s|m|h|d|w|y))+\b)
      | (?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<name>[^\W\d]\w*(?:\.(?!__)\w+)*)(?P<call>\s*\()?
      | (?P<symbol>[<>=!]=|\S)""",
    re.VERBOSE,
)
_WORDS = {"and", "or", "not", "in", "if", "else"}
_HINTS = {
    "=": "compare with ==",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    "~": "write 'not'",
    "{": "write names bare, or in `backticks`",
    **dict.fromkeys("\"'`", "it is never closed"),
}


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(arguments), [])


class _Parser:
    """Turns the text into a tree of constants, names and calls."""

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self.names: list[str] = []  # Python sees the nth as _n, so that any name will do
        self.calls: set[str] = set()

    def parse(self, text: str) -> ast.expr:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
        try:
            tree = ast.parse(" ".join(_TOKEN.sub(self._python, text).splitlines()), mode="eval")
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(
                "it is not a whole formula; check its operators and brackets,"
                " and put a name with spaces or symbols in `backticks`"
            ) from None
        return self._tree(tree.body, 0)

    def _python(self, token: re.Match[str]) -> str:
        name, symbol = token["quoted"] or token["name"], token["symbol"]
        if token["date"]:
            day = "-".join(part.zfill(2) for part in token["date"].split("-"))
            return repr(day + (token["clock"] or ""))
        if token["span"]:
            return f"Span({token[0]!r})" if "Span" in self.functions else token[0]
        if token["text"]:
            return repr(token["text"][1:-1])
        if token["number"]:
            return re.sub(r"^0+(?=\d)", "", token[0]) + " "
        if symbol:
            if len(symbol) == 1 and symbol not in "+-*/%^<>()[],":
                hint = _HINTS.get(symbol, "put a name that has it in `backticks`")
                raise ValueError(f"unexpected {symbol!r}; {hint}")
            return "**" if symbol == "^" else symbol
        if token["name"] in _WORDS:
            return token[0]
        if token["call"]:
            if name not in (known := [each for each in self.functions if each.islower()]):
                raise ValueError(f"unknown function '{name}'; {suggestion(name, known)}")
            self.calls.add(name)
            return token[0]
        if token["name"] and name.lower() in _BOOLEANS:
            return name.capitalize()
        self.names.append(name)
        return f"_{len(self.names) - 1} "

    def _tree(self, node: ast.expr, depth: int) -> ast.expr:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is more than {MAX_DEPTH} operations deep")

        def call(kind: ast.AST | str, *parts: ast.expr) -> ast.expr:
            name = kind if isinstance(kind, str) else type(kind).__name__
            return _call(name, *(self._tree(part, depth + 1) for part in parts))

        def compare(left: ast.expr, kind: ast.cmpop, right: ast.expr) -> ast.expr:
            if not isinstance(kind, ast.In | ast.NotIn):
                return call(kind, left, right)
            if not (isinstance(right, ast.List | ast.Tuple) and right.elts):
                raise ValueError("'in' needs a list, as in: month in [12, 1, 2]")
            return call(kind, left, *right.elts)

        match node:
            case ast.Constant():
                return node
            case ast.Name(id=alias):
                return ast.Name(self.names[int(alias[1:])])
            case ast.UnaryOp(op, operand):
                return call(op, operand)
            case ast.BinOp(left, op, right) if type(op).__name__ in OPERATORS:
                return call(op, left, right)
            case ast.BoolOp(op, parts):
                return call(op, *parts)
            case ast.IfExp(condition, yes, no):
                return call(node, condition, yes, no)
            case ast.Compare(left, [op], [right]):
                return compare(left, op, right)
            case ast.Compare(left, ops, rights):
                # A middle term is evaluated twice, so nested chains would double at each level.
                inner = (part for middle in rights[:-1] for part in ast.walk(middle))
                if any(isinstance(part, ast.Compare) and len(part.ops) > 1 for part in inner):
                    raise ValueError("one chain of comparisons is inside another")
                links = zip(pairwise([left, *rights]), ops, strict=True)
                return _call("And", *(compare(a, op, b) for (a, b), op in links))
            case ast.Call(ast.Name(id=name), arguments, []) if name in self.functions:
                signature = inspect.signature(self.functions[name])
                try:
                    signature.bind(*arguments)
                except TypeError:
                    raise ValueError(f"{name}() cannot take {len(arguments)} argument(s)") from None
                return call(name, *arguments)
        raise ValueError("only arithmetic, comparisons, and, or, not and functions are allowed")


class _Thread(threading.local):
    """An evaluator is slow to make and holds the values in use, so each thread keeps one."""

    def __init__(self) -> None:
        self.evaluator = SimpleEval(operators={}, functions={}, names={})


_thread = _Thread()


class Expression:
    """A formula, evaluated elementwise. Bad text and bad values both raise ValueError."""

    def __init__(self, text: str, functions: Functions = FUNCTIONS) -> None:
        parser = _Parser(functions)
        try:
            self._tree = parser.parse(text.strip())
        except ValueError as error:
            shown = text if len(text) <= 120 else text[:117] + "..."
            raise ValueError(f"cannot read '{shown}': {error}") from None
        self.text = text
        self.names = frozenset(parser.names)
        self.calls = frozenset(parser.calls)
        self._functions = functions

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """An array if the formula uses one, else a Python scalar. 1/0 is inf and log(-1) NaN."""
        for name in sorted(self.names):
            if name not in values:
                raise ValueError(f"unknown name '{name}'; {suggestion(name, values)}")
        evaluator = _thread.evaluator
        evaluator.names = {name: values[name] for name in self.names}
        evaluator.functions = {**OPERATORS, **self._functions}
        try:
            with np.errstate(all="ignore"):
                result = evaluator.eval(self.text, self._tree)
        except (OverflowError, TypeError) as error:
            raise ValueError(f"cannot evaluate '{self.text}': {error}") from None
        finally:
            evaluator.names = {}
        lone = isinstance(result, np.generic | np.ndarray) and result.ndim == 0
        return result.item() if lone else result

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.text,) + (self._functions,) * (self._functions is not FUNCTIONS)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"
