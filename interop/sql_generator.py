"""Random statements that mean the same in Geostrata and in PostgreSQL, each made from a seed.

A statement has only one right answer: whatever LIMIT or a window depends on is fully ordered.
Stored floats are multiples of a quarter, so their sums do not depend on the order of adding.
Quotients and roots, whose last digits may differ, are only ever the last step of a result.
"""

import random
from dataclasses import dataclass

# Each column's kind, its type in Geostrata and in PostgreSQL, and the values that it may have.
COLUMNS = {
    "i": ("int", "integer", "bigint", ["-3", "0", "1", "2", "3", "7"]),
    "j": ("int", "int32", "integer", ["-1", "0", "1", "2", "5"]),
    "m": ("decimal", "decimal(10,2)", "numeric(10,2)", ["-1.25", "0", "1", "2.5", "5.55", "0.1"]),
    "n": ("decimal", "decimal(12,4)", "numeric(12,4)", ["-2.5", "0.0001", "2", "5.55", "1.005"]),
    "f": ("float", "number", "float8", ["'-0.0'", "0", "-0.5", "1", "2.5", "2.75", "3"]),
    "r": ("float", "float32", "float4", ["-1.5", "0", "0.25", "2", "2.5"]),
    "s": ("text", "text", "text", ["''", "'a'", "'ab'", "'Ab c'", "'a%'", "' b_'", "'a.b'"]),
    "p": ("bool", "boolean", "boolean", ["true", "false"]),
    "d": ("date", "date", "date", ["'2020-02-29'", "'2021-01-03'", "'1999-12-31'"]),
    "g": ("shape", "geometry", "geometry", ["'POINT(0 0)'", "'POINT(1 2)'", "'POINT(4 3)'"]),
}
# The tables and their numbers of rows. Table `a` also has a version `v`, in which it is `a@v`.
TABLES = {"a": 9, "b": 6, "c": 3, "e": 0}
NUMBERS = ["int", "decimal", "float"]
KINDS = [*NUMBERS, "int", "text", "bool", "date"]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
LITERALS = {
    "int": ["0", "1", "2", "3", "5", "(-1)"],
    "decimal": ["0.1", "2.5", "5.55", "(-1.25)", "1.0"],
    "float": ["0::float8", "2.5::float8", "CAST(-0.5 AS float)", "2::real"],
    "text": ["'a'", "'ab'", "''", "'b'", "' '"],
    "bool": ["true", "false"],
    "date": ["DATE '2020-02-29'", "DATE '2021-01-01'"],
}
TYPES = {
    "int": "bigint",
    "decimal": "numeric(12,3)",
    "float": "float8",
    "text": "text",
    "bool": "boolean",
    "date": "date",
}
# In a form, a kind in braces stands for any expression of that kind.
FORMS = {
    "int": [
        "({int} + {int})", "({int} - {int})", "({int} * {int})", "({int} / nullif({int}, 0))",
        "({int} % 3)", "(- {int})", "abs({int})", "CAST({number} AS bigint)", "length({text})",
        "strpos({text}, {text})", "({date} - {date})", "({int} & {int})", "({int} | 1 + 2)",
        "CAST({bool} AS integer)", "ascii({text})", "({int} + {int} * 2 - 1)",
    ],
    "decimal": [
        "({decimal} + {exact})", "({exact} - {decimal})", "({decimal} * {exact})",
        "(- {decimal})", "abs({decimal})", "round({decimal}, 1)", "round({decimal})",
        "floor({decimal})", "ceil({decimal})", "trunc({decimal})", "trunc({decimal}, 1)",
        "CAST({number} AS numeric(14,1))", "CAST({exact} AS numeric)", "({decimal} % 2)",
        "round({decimal} / nullif({exact}, 0), 3)", "({int} / 4.0)",
    ],
    "float": [
        "({float} + {binary})", "({binary} - {float})", "({float} * {binary})", "({float} / 4)",
        "(- {float})", "abs({float})", "round({float})", "floor({float})", "ceil({float})",
        "trunc({float})", "CAST({int} AS float8)", "({int} ^ 2)", "power({float}, 0)",
        "ST_X({shape})",
    ],
    "text": [
        "({text} || {text})", "({text} || {int} + 1)", "upper({text})", "lower({text})",
        "trim({text})", "ltrim({text}, 'a')", "substr({text}, {small})",
        "substr({text}, {small}, 2)", "left({text}, {small})", "right({text}, {small})",
        "replace({text}, {text}, 'x')", "concat({text}, {int}, {bool})", "reverse({text})",
        "concat_ws('-', {text}, {date})", "lpad({text}, {small}, 'xy')", "rpad({text}, 3)",
        "split_part({text}, {text}, 1)", "CAST({int} AS text)", "CAST(abs({float}) AS text)",
        "CAST({bool} AS text)", "initcap({text})", "translate({text}, 'ab', 'b')",
        "regexp_replace({text}, '[ab]', 'x')", "repeat({text}, {small})",
        "CAST(CAST({date} AS timestamp) AS text)",
    ],
    "date": ["({date} + {small})", "({date} - 400)", "CAST({date} + INTERVAL '1 year' AS date)"],
    "bool": [
        "({bool} AND {bool})", "({bool} OR {bool})", "({bool} AND {bool})", "({bool} OR {bool})",
        "(NOT {bool})", "(NOT {bool})", "({bool} IS TRUE)", "({bool} IS NOT FALSE)",
        "({bool} IS UNKNOWN)", "({any} IS NULL)", "({any} IS NOT NULL)",
        "({number} IS DISTINCT FROM {number} AND {bool})",
        "({bool} IS NOT DISTINCT FROM {bool} OR {bool})", "({int} = {int} IS NULL)",
        "({number} BETWEEN {number} AND {number})", "({int} NOT BETWEEN {int} AND {exact})",
        "({text} LIKE {like})", "({text} NOT LIKE {like})", "({text} ILIKE {like})",
        "({text} SIMILAR TO {similar})", "({text} NOT SIMILAR TO {similar})",
        "({text} ~ {regex})", "({text} !~* {regex})", "starts_with({text}, {text})",
        "(({int}, {text}) {op} ({int}, {text}))",
        "(({int}, {int}) IN ((1, 1), (NULL, 3), ({int}, 2)))",
        "(extract(year FROM {date}) {op} 2020)", "(extract(month FROM {date}) / 4 {op} 0.5)",
        "(extract(dow FROM {date}) {op} {int})", "(extract(isodow FROM {date}) {op} 7)",
        "ST_DWithin({shape}, ST_Point(1, 1), 2)",
        "ST_Intersects({shape}, ST_MakeEnvelope(0.5, 0.5, 5, 5))",
    ],
    "inexact": [
        "({number} / nullif({number}, 0))", "sqrt(abs({float}))", "ln(abs({float}) + 1)",
        "log(abs({float}) + 1)", "({float} + {decimal})", "({decimal} * {float})", "sin({number})",
        "ST_Distance({shape}, {shape})", "CAST({decimal} AS float8)",
    ],
}  # fmt: skip
WORDS = {
    "op": COMPARISONS,
    "small": ["-1", "0", "1", "2", "4"],
    "like": ["'a%'", "'%'", "'_'", "'%b%'", r"'a\%'", "'ab'", r"'%\_'", "''", "'a.b'", "'%%b'"],
    "similar": ["'a%'", "'a|ab'", "'a.b'", "'(a|A)b*%'", "'_'", "'[a-b]+'"],
    "regex": ["'^a'", "'b$'", "'a|c'", "'^(a|ab)$'", "'.*'", "'^$'", "'a.b'", "'^ab$'"],
}
FAMILIES = {
    "number": NUMBERS,
    "exact": ["int", "decimal"],
    "binary": ["int", "float"],
    "any": KINDS,
}
# What may stand beside a value of each kind as an alternative, without changing the kind.
NARROWER = {"decimal": ["decimal", "int"], "float": ["float", "int"]}


def rows(seed, table, count):
    """The rows of a table, as the text after VALUES."""
    rng = random.Random(f"{seed} {table}")

    def cell(values):
        return "NULL" if rng.random() < 0.22 else rng.choice(values)

    keys = sorted(rng.sample(range(count + 3), count))
    each = ([str(key), *(cell(values) for *_, values in COLUMNS.values())] for key in keys)
    return ", ".join(f"({', '.join(row)})" for row in each)


@dataclass
class Statement:
    text: str
    is_ordered: bool = False
    # The table that it changes.
    target: str | None = None


class Generator:
    """A scope is a list of the columns that an expression may name, each with its kind."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.aliases = 0
        self.subqueries_left = 3

    def pick(self, choices):
        return self.rng.choice(choices)

    def chance(self, share):
        return self.rng.random() < share

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    def statement(self):
        if self.chance(0.15):
            return self.change()
        kinds = [self.pick(KINDS) for _ in range(self.rng.randint(1, 3))]
        if self.chance(0.1):
            source, scope = self.source(1)
            value = self.fill(self.pick(FORMS["inexact"]), scope, 2)
            keys = ", ".join(name for name, kind in scope if kind != "shape")
            return Statement(f"SELECT {value} AS result FROM {source} ORDER BY {keys}", True)
        text = self.query(kinds, [], 2)
        if self.chance(0.3):
            return Statement(f"SELECT * FROM ({text}) q {self.ordering(len(kinds))}", True)
        return Statement(text)

    def change(self):
        target = self.pick("ab")
        scope = self.columns(target)
        where = self.expr("bool", scope, 3)
        if self.chance(0.3):
            return Statement(f"DELETE FROM {target} WHERE {where}", target=target)
        other = self.alias()
        joined = f"{self.pick('abc')} {other} WHERE {other}.id = {target}.i AND {where}"
        if self.chance(0.15):
            return Statement(f"DELETE FROM {target} USING {joined}", target=target)
        is_joined = self.chance(0.2)
        scope += self.columns(other) if is_joined else []

        def assignment(column):
            value = self.expr(COLUMNS[column][0], scope, 2)
            # PostgreSQL rounds what does not fit a column, where Geostrata refuses it.
            return f"{column} = " + (f"round({value}, 4)" if column == "n" else value)

        changes = ", ".join(map(assignment, self.rng.sample("infspd", 2)))
        rest = f"FROM {joined}" if is_joined else f"WHERE {where}"
        return Statement(f"UPDATE {target} SET {changes} {rest}", target=target)

    def columns(self, alias):
        own = [(f"{alias}.{name}", kind) for name, (kind, *_) in COLUMNS.items()]
        return [(f"{alias}.id", "int"), *own]

    def ordering(self, width):
        places = self.rng.sample(range(1, width + 1), width)
        ways = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
        keys = ", ".join(f"{place}{self.pick(ways)}" for place in places)
        cuts = ["", "LIMIT 1", "LIMIT 3", "LIMIT 2 OFFSET 1", "OFFSET 2", "LIMIT 4", "LIMIT 0"]
        return f"ORDER BY {keys} {self.pick(cuts)}"

    def query(self, kinds, outer, depth):
        """A query whose columns are c0, c1 and so on."""
        if depth > 0 and self.chance(0.15):
            sides = [kinds, [self.pick(NARROWER.get(kind, [kind])) for kind in kinds]]
            self.rng.shuffle(sides)
            left, right = (self.query(side, outer, depth - 1) for side in sides)
            operator = self.pick(["UNION", "UNION ALL", "UNION ALL", "INTERSECT", "EXCEPT"])
            text = f"({left}) {operator} ({right})"
        else:
            text = self.select(kinds, outer, depth)
        return (
            f"{text} {self.ordering(len(kinds))}" if self.chance(0.15) and text[0] != "(" else text
        )

    def select(self, kinds, outer, depth):
        source, own = self.source(depth)
        scope = own + own + outer
        conditions = [self.link(own, outer)] if outer and self.chance(0.8) else []
        if self.chance(0.6):
            conditions.append(self.expr("bool", scope, depth + 1))
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        rest = ""
        if self.chance(0.25):
            values, rest = self.grouped(kinds, own)
        elif self.chance(0.15):
            values = [self.window(kind, own) for kind in kinds]
        else:
            values = [self.expr(kind, scope if self.chance(0.2) else own, depth) for kind in kinds]
        values = ", ".join(f"{value} AS c{place}" for place, value in enumerate(values))
        distinct = "DISTINCT " if self.chance(0.12) else ""
        return f"SELECT {distinct}{values} FROM {source}{where}{rest}"

    def grouped(self, kinds, scope):
        plain = sorted({column for column in scope if column[1] != "shape"})
        keys = self.rng.sample(plain, min(len(plain), self.pick([0, 0, 1, 1, 2])))
        totals = [(self.aggregate(kind, scope), kind) for kind in [*kinds, "int"]]
        values = [self.expr(kind, keys + totals, self.pick([0, 0, 1]), False) for kind in kinds]
        names = ", ".join(name for name, _ in keys)
        names = (
            f"{self.pick(['ROLLUP', 'CUBE'])} ({names})" if keys and self.chance(0.15) else names
        )
        rest = f" GROUP BY {names}" if keys else ""
        if self.chance(0.3):
            rest += f" HAVING {totals[-1][0]} {self.pick(COMPARISONS)} {self.pick('012')}"
        return values, rest

    def aggregate(self, kind, scope, over=""):
        value = self.expr(kind, scope, self.pick([0, 0, 1]), False)
        distinct = "DISTINCT " if not over and self.chance(0.2) else ""
        only = f" FILTER (WHERE {self.expr('bool', scope, 1, False)})" if self.chance(0.15) else ""
        calls = [f"min({value})", f"max({value})"]
        if kind == "bool":
            calls = [f"bool_and({value})", f"bool_or({value})"]
        elif kind == "int":
            calls += ["count(*)", f"count({distinct}{self.expr(self.pick(KINDS), scope, 0)})"]
            if self.chance(0.25):
                # PostgreSQL's sum of 64-bit integers is a decimal, and would divide as one.
                return f"CAST(sum({distinct}{value}){only}{over} AS bigint)"
        elif kind in NUMBERS:
            calls.append(f"sum({distinct}{value})")
            if kind == "decimal" and self.chance(0.25):
                return f"round(avg({self.fill('{exact}', scope, 0)}){only}{over}, 3)"
        return self.pick(calls) + only + over

    def window(self, kind, scope):
        names = sorted({name for name, kind in scope if kind != "shape"})
        partition = f"PARTITION BY {self.pick(names)} " if self.chance(0.5) else ""
        first = f"{self.pick(names)}{self.pick(['', ' DESC', ' NULLS FIRST'])}"
        loose = f" OVER ({partition}ORDER BY {first})"
        if kind == "int" and self.chance(0.4):
            return f"{self.pick(['rank', 'dense_rank'])}(){loose} - 2"
        keys = [name for name in names if name.endswith(".id")]
        tables = {name.split(".")[0] for name in names}
        if len(keys) < len(tables) or self.chance(0.3):
            return self.aggregate(kind, scope, self.pick([loose, f" OVER ({partition})"]))
        total = f"{partition}ORDER BY {first}, {', '.join(keys)}"
        frames = ["1 PRECEDING AND 1 FOLLOWING", "2 PRECEDING AND 1 PRECEDING"]
        frames += ["CURRENT ROW AND UNBOUNDED FOLLOWING", "UNBOUNDED PRECEDING AND CURRENT ROW"]
        framed = f" OVER ({total} ROWS BETWEEN {self.pick(frames)})"
        value = self.expr(kind, scope, 1, False)
        default = self.pick(LITERALS[kind])
        calls = [f"lag({value}) OVER ({total})", f"lead({value}, 2, {default}) OVER ({total})"]
        calls += [f"first_value({value}){framed}", f"last_value({value}){framed}"]
        calls += [f"nth_value({value}, 2){framed}", *[self.aggregate(kind, scope, framed)] * 3]
        if kind == "int":
            calls += [f"row_number() OVER ({total})", f"ntile(3) OVER ({total})"]
        return self.pick(calls)

    def source(self, depth):
        text, scope = self.table(depth)
        while depth > 0 and len(scope) < 25 and self.chance(0.25):
            other, more = self.table(depth - 1)
            on = self.link(scope, more)
            # PostgreSQL has a full join only on equality.
            way = self.pick(
                ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN" if " = " in on else "JOIN"]
            )
            if self.chance(0.4):
                on += f" AND {self.expr('bool', scope + more, 1)}"
            text, scope = f"{text} {way} {other} ON {on}", scope + more
        if depth > 0 and self.chance(0.04):
            inner, own = self.table(0)
            alias = self.alias()
            value = self.expr("int", own, 1, False)
            lateral = f"LATERAL (SELECT {value} AS y FROM {inner} WHERE {self.link(own, scope)})"
            text += f" {self.pick(['JOIN', 'LEFT JOIN'])} {lateral} {alias} ON true"
            scope = [*scope, (f"{alias}.y", "int")]
        return text, scope

    def table(self, depth):
        alias = self.alias()
        if depth > 0 and self.chance(0.25):
            kinds = ["int", *(self.pick(KINDS) for _ in range(2))]
            inner = self.query(kinds, [], depth - 1)
            if self.chance(0.2):
                inner = f"WITH w{alias} AS ({inner}) SELECT * FROM w{alias}"
            return f"({inner}) {alias}", [(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds)]
        if self.chance(0.04):
            series = f"generate_series(0, {self.pick('134')})"
            values = "(VALUES (1), (NULL), (2), (2))"
            return f"{self.pick([series, values])} {alias}(x)", [(f"{alias}.x", "int")]
        changes = ["diff('a', 'default', 'v')", "diff('a', 'v', 'default')", '"a@v"']
        return f"{self.pick([*'aaaabbbbcce', *changes])} {alias}", self.columns(alias)

    def link(self, one, other):
        """A comparison of a column from each of two scopes."""
        kinds = self.pick([["int"], ["int"], NUMBERS, ["text"]])
        sides = [[name for name, kind in scope if kind in kinds] for scope in (one, other)]
        if not all(sides):
            return "true"
        operator = "=" if self.chance(0.7) else self.pick([*COMPARISONS, "IS NOT DISTINCT FROM"])
        return f"{self.pick(sides[0])} {operator} {self.pick(sides[1])}"

    def fill(self, form, scope, depth, nests=True):
        first, *rest = form.split("{")
        for part in rest:
            hole, after = part.split("}")
            if hole in WORDS:
                first += self.pick(WORDS[hole]) + after
            else:
                kind = self.pick(FAMILIES.get(hole, [hole]))
                first += self.expr(kind, scope, self.rng.randint(0, depth), nests) + after
        return first

    def expr(self, kind, scope, depth, nests=True):
        """`nests` says whether it may hold a subquery."""
        names = [name for name, its_kind in scope if its_kind == kind]
        if kind == "shape":
            return self.pick(names or ["ST_Point(1, 2)"])
        if depth == 0:
            if self.chance(0.03):
                return f"CAST(NULL AS {TYPES[kind]})"
            if names and self.chance(0.8):
                return self.pick(names)
            # A column of nothing but a literal with a point is a float in Geostrata.
            return self.pick(LITERALS[kind]) + ("::numeric" if kind == "decimal" else "")
        depth -= 1
        if nests and self.subqueries_left and self.chance(0.25 if kind == "bool" else 0.08):
            return self.subquery(kind, scope, min(depth, 1))
        if self.chance(0.2):
            return self.choice(kind, scope, depth, nests)
        if kind == "bool" and self.chance(0.45):
            return self.comparison(scope, depth, nests)
        if kind == "decimal" and self.chance(0.2):
            form = f"({{exact}} {self.pick('+-*')} {self.pick(LITERALS[kind])})"
            return self.fill(form, scope, depth, nests)
        return self.fill(self.pick(FORMS[kind]), scope, depth, nests)

    def choice(self, kind, scope, depth, nests):
        sides = [kind, self.pick(NARROWER.get(kind, [kind]))]
        self.rng.shuffle(sides)
        a, b = (f"{{{side}}}" for side in sides)
        forms = [f"CASE WHEN {{bool}} THEN {a} ELSE {b} END"] * 2
        forms += [f"CASE WHEN {{bool}} THEN {a} WHEN {{bool}} THEN {b} END"]
        forms += [f"CASE {{number}} WHEN {{number}} THEN {a} WHEN 0 THEN {b} END"]
        forms += [f"coalesce({a}, {b})", f"greatest({a}, {b})", f"least({a}, {b})"]
        forms += [f"nullif({{{kind}}}, {b})"]
        return self.fill(self.pick(forms), scope, depth, nests)

    def comparison(self, scope, depth, nests):
        kind = self.pick(KINDS)
        other = self.pick(NUMBERS) if kind in NUMBERS else kind
        value = self.expr(kind, scope, depth, nests)
        if self.chance(0.6):
            right = self.pick(LITERALS[other]) if self.chance(0.5) else f"{{{other}}}"
            return f"({value} {self.fill('{op} ' + right, scope, depth, nests)})"

        def among():
            choices = [*LITERALS[other] * 2, "NULL", self.expr(other, scope, 0)]
            options = self.rng.sample(choices, self.rng.randint(1, 5))
            if self.chance(0.2):
                return "(" + " OR ".join(f"{value} = {option}" for option in options) + ")"
            return f"{value} {self.pick(['IN', 'IN', 'NOT IN'])} ({', '.join(options)})"

        is_pair = "SELECT" not in value and self.chance(0.4)
        return f"({among()} {self.pick(['AND', 'OR'])} {among()})" if is_pair else f"({among()})"

    def subquery(self, kind, scope, depth):
        self.subqueries_left -= 1
        outer = scope if self.chance(0.6) else []
        if kind != "bool":
            if self.chance(0.4):
                inner = self.query([kind], outer, depth)
                return f"(SELECT c0 FROM ({inner}) {self.alias()} ORDER BY 1 DESC LIMIT 1)"
            source, own = self.source(depth)
            where = f" WHERE {self.link(own, outer)}" if outer else ""
            total = self.aggregate(kind, own)
            around = self.expr(kind, [(total, kind)], 1, False)
            total = around if total in around and self.chance(0.4) else total
            return f"(SELECT {total} FROM {source}{where})"
        kind = self.pick(KINDS)
        inner = self.query([self.pick(NUMBERS) if kind in NUMBERS else kind], outer, depth)
        if self.chance(0.35):
            return f"({self.pick(['', 'NOT '])}EXISTS ({inner}))"
        quantified = f"{self.pick(COMPARISONS)} {self.pick(['ANY', 'ALL'])}"
        # The parser wants a query to start with SELECT here.
        inner = f"SELECT * FROM ({inner}) {self.alias()}" if inner[0] == "(" else inner
        test = self.pick(["IN", "IN", "NOT IN", "NOT IN", quantified])
        return f"({self.expr(kind, scope, depth)} {test} ({inner}))"
