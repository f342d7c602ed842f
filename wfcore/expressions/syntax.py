"""Source text to Jinja's tree, and a node back to the short path that messages show."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import TypeVar, cast

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.lexer import Token, TokenStream, describe_token
from jinja2.parser import Parser

from wfcore.expressions.errors import ExpressionError
from wfcore.expressions.exactness import float_if_same
from wfcore.expressions.indentation import outline_of
from wfcore.problems import did_you_mean
from wfcore.values import MAX_DIGITS
from wfcore.values.json_text import to_json

_Node = TypeVar("_Node", bound=nodes.Node)

_ENVIRONMENT = Environment(keep_trailing_newline=True)
_STATEMENTS = ("if", "for")
_ENDINGS = ("elif", "else", "endif", "endfor", "endraw")
_LONGEST_PATH = 100
_MOST_TOKENS = 50_000

COMPREHENSION = "[for]"
COMPARISON_SYMBOLS = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "lteq": "<=",
    "gt": ">",
    "gteq": ">=",
    "in": "in",
    "notin": "not in",
}


def _bounded(tokens: Iterable[tuple[int, str, str]]) -> Iterator[tuple[int, str, str]]:
    """Compiling costs by the token, and a stretch of plain text is one however long it is."""
    room = _MOST_TOKENS
    for line, kind, text in tokens:
        room -= kind != "whitespace"
        if room < 0:
            raise ExpressionError(f"too long: the limit is {_MOST_TOKENS:,} tokens of syntax", line - 1)
        # Under its own name, Jinja would read it as a float and drop digits.
        yield line, "numeral" if kind == "float" and text.isascii() else kind, text


def _with_all_digits(token: Token) -> Token:
    if token.type != "numeral":
        return token
    return Token(token.lineno, "float", float_if_same(Decimal(token.value)))


class _Parser(Parser):
    def __init__(self, source: str, state: str | None) -> None:
        super().__init__(_ENVIRONMENT, "")
        lexer = _ENVIRONMENT.lexer
        tokens = lexer.wrap(_bounded(lexer.tokeniter(source, None, state=state)))
        self.stream = TokenStream(map(_with_all_digits, tokens), None, None)

    def parse_statement(self) -> nodes.Node | list[nodes.Node]:
        token = self.stream.current
        if token.type == "name" and token.value not in (*_STATEMENTS, *_ENDINGS):
            hint = did_you_mean(token.value, (*_STATEMENTS, *_ENDINGS))
            self.fail(f"{{% {token.value} %}} is not supported, only if, for and raw{hint}", token.lineno)
        return super().parse_statement()

    def parse_list(self) -> nodes.List:
        """Jinja's, and a comprehension. Jinja allows no new kind of node, so that is a filter of its source."""
        line, items = self.stream.expect("lbracket").lineno, list[nodes.Expr]()
        while not self.stream.skip_if("rbracket"):
            if items:
                self.stream.expect("comma")
                if self.stream.skip_if("rbracket"):
                    break
            items.append(self.parse_expression())
            if len(items) == 1 and self.stream.skip_if("name:for"):
                name = nodes.Const(self.stream.expect("name").value)
                self.stream.expect("name:in")
                source = self.parse_or()
                test = self.parse_or() if self.stream.skip_if("name:if") else nodes.Const(True)
                self.stream.expect("rbracket")
                made = nodes.Filter(source, COMPREHENSION, [name, test, *items], [], None, None, lineno=line)
                return cast(nodes.List, made)
        return nodes.List(items, lineno=line)

    def parse_whole_expression(self) -> nodes.Expr:
        if self.stream.eos:
            self.fail("the expression is empty")
        node = self.parse_expression()
        if not self.stream.eos:
            hint = "; compare with ==" if self.stream.current.type == "assign" else ""
            self.fail(f"unexpected {describe_token(self.stream.current)!r} after the expression{hint}")
        return node


def parse_expression(source: str) -> nodes.Expr:
    if source.startswith("{{"):
        raise ExpressionError("this is an expression already: write it without {{ }}")
    return _parse(source, "variable", _Parser.parse_whole_expression)


def parse_template(source: str) -> tuple[list[nodes.Node], str]:
    """Its nodes and its outline."""
    body = _parse(source, None, _Parser.parse).body
    return body, outline_of(_ENVIRONMENT.lex(source)) if "\n" in source else ""


def _parse(source: str, state: str | None, rule: Callable[[_Parser], _Node]) -> _Node:
    try:
        return rule(_Parser(source, state))
    except TemplateSyntaxError as error:
        raise ExpressionError(f"syntax error: {error.message}", error.lineno - 1) from None
    except (ValueError, SyntaxError, ArithmeticError):  # The lexer hands numerals to Python unchecked.
        raise ExpressionError(
            f"syntax error: a number needs the digits 0 to 9, at most {MAX_DIGITS}"
        ) from None


def path_of(node: nodes.Node | None, levels: int = 8) -> str:
    """The node about as it was written, with `…` for what would not help to find it."""
    if node is None or levels == 0:
        return "…"

    def inner(child: nodes.Node | None) -> str:
        path = path_of(child, levels - 1)
        return f"({path})" if isinstance(child, nodes.BinExpr | nodes.Compare | nodes.Concat) else path

    path = "…"
    if isinstance(node, nodes.Name):
        path = node.name
    elif isinstance(node, nodes.Const):
        path = repr(node.value) if type(node.value) is str else to_json(node.value)
    elif isinstance(node, nodes.Getattr):
        path = f"{inner(node.node)}.{node.attr}"
    elif isinstance(node, nodes.Getitem):
        path = f"{inner(node.node)}[{path_of(node.arg, levels - 1)}]"
    elif isinstance(node, nodes.Filter) and node.name == COMPREHENSION:
        path = f"[… for … in {inner(node.node)}]"
    elif isinstance(node, nodes.Filter | nodes.Test):
        path = f"{inner(node.node)} {'|' if isinstance(node, nodes.Filter) else 'is'} {node.name}"
    elif isinstance(node, nodes.BinExpr):
        path = f"{inner(node.left)} {node.operator} {inner(node.right)}"
    elif isinstance(node, nodes.UnaryExpr):
        path = f"{node.operator.replace('not', 'not ')}{inner(node.node)}"
    elif isinstance(node, nodes.Compare):
        path = f"{inner(node.expr)} {COMPARISON_SYMBOLS[node.ops[0].op]} {inner(node.ops[0].expr)}"
    elif isinstance(node, nodes.Concat):
        path = f"{inner(node.nodes[0])} ~ …"
    elif isinstance(node, nodes.Call):
        path = f"{inner(node.node)}(…)"
    elif isinstance(node, nodes.List | nodes.Tuple | nodes.Dict):
        path = "{…}" if isinstance(node, nodes.Dict) else "[…]"
    return path if len(path) <= _LONGEST_PATH else f"…{path[-_LONGEST_PATH:]}"
