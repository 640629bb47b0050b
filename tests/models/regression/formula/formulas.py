"""Formulas drawn from the grammar, sensible ones and hostile ones, and a table for them."""

import random
import re

import numpy as np
import pandas as pd


def table(rows=60):
    rng = np.random.default_rng(0)
    columns = {
        "y": rng.beta(2, 3, rows),
        "x": rng.uniform(1, 9, rows),
        "z": rng.uniform(0.5, 2, rows),
        "w": rng.normal(size=rows),
        "n": rng.integers(1, 4, rows),
        "b": rng.random(rows) < 0.5,
        "g": rng.choice(list("abc"), rows),
        "h": pd.Categorical(rng.choice(["low", "high"], rows), ["low", "high"]),
        "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D"),
        "soil.depth": rng.uniform(1, 3, rows),
        "a b": rng.uniform(1, 3, rows),
    }
    return pd.DataFrame(columns)


# A word in angle brackets is replaced by one of its forms, which ` ; ` separates.
_GRAMMAR = {
    "formula": "y ~ <side> ; y~<side> ; <response> ~ <side>",
    "response": "Y ; `y` ; I(y / 2) ; {y*y} ; sqrt(y) ; Q('y') ; (y)",
    "side": "<sum> ; <sum> ; <sum> + <special> ; <special> + <sum> ; <sum> - 1 ; 0 + <sum> ; "
    "-1 + <sum> ; <sum> + 0 ; <sum> + <special> + <special> ; 1 + <sum> ; <sum> - 0 ; +<sum>",
    "sum": "<term> ; <term> ; <term> + <sum> ; <term>+<term> ; <sum> - <term> ; <sum> + - <term>",
    "term": "<variable> ; <variable> ; <variable> ; <variable>:<variable> ; <variable> * <term> ; "
    "<variable>/<term> ; <variable> %in% <variable> ; (<sum>)**2 ; (<sum>)^3 ; "
    "(<sum>):<variable> ; "
    "<variable> * (<sum>) ; (<sum>)/<variable> ; 2:<variable> ; <variable>:0.5 ; [<sum>] ; "
    "<factor>:<factor> ; <factor>:<factor>:<factor> ; <factor>*<factor> ; (<sum> - 1)",
    "variable": "<column> ; <factor> ; <computed> ; <basis>",
    "column": "x ; z ; w ; X ; `x` ; `a b` ; soil.depth ; n ; b",
    "factor": "g ; h ; G ; C(n) ; factor(n) ; C(g, <contrasts>) ; C(n,<contrasts>) ; C(h) ; C(b) ; "
    "C(g, levels=['c', \"a\", 'b']) ; C(<test>) ; C(t.dt.year) ; hashed(g, levels=3) ; I(g) ; "
    "C(g, contr.treatment(base='b')) ; C(n, Treatment(2)) ; C(n // 2) ; C(x.astype(int) % 2) ; "
    "C(g, [[1, 0], [0, 1], [-1, -1]]) ; C(h, {'up': [-1, 1]}) ; g.str.upper() ; I(g + 'x') ; "
    "C(np.where(<test>, 'yes', 'no')) ; C(g, spans_intercept=False) ; C(z.round())",
    "contrasts": "Sum ; contr.sum ; contr.poly ; Helmert ; contr.diff(backward=False) ; "
    "contr.SAS ; Poly() ; contr.helmert(scale=True) ; contrasts=Diff",
    "computed": "I(<amount>) ; I( <amount> ) ; {<amount>} ; I(<test>) ; np.abs(<amount>) ; "
    "scale(<amount>) ; center(<amount>) ; log(<positive>) ; standardize(x) ; x.rank() ; "
    "Q('a b') ; x.clip(2, 7) ; I(lag(x).fillna(0)) ; scale(x, center=5, scale=False) ; z.pow(2)",
    "basis": "poly(<amount>, 2) ; bs(<amount>, df=4) ; cr(x, df=3) ; cc(z, df=3) ; "
    "poly(z, degree=2, raw=True) ; bs(x, knots=[3, 6], degree=1) ; poly(w, 2)[:, 1] ; "
    "bs(x, df=4, include_intercept=True) ; cr(w, df=3, constraints='center') ; "
    "bs(z, knots=np.quantile(z, [.3, .6]))",
    "amount": "<positive> ; <positive> ; w ; <amount> + <amount> ; <amount>-<number> ; -<amount> ; "
    "<amount>*<amount> ; <amount> / <positive> ; (<amount>) ; (<amount>)**2 ; <positive>^2 ; "
    "(<positive>^2) ; <positive>**-1 ; <positive>^-.5 ; np.sin(<amount>) ; x - x.mean() ; "
    "x / np.max(x) ; (<test>) + (<test>) ; np.where(<test>, <amount>, <number>) ; x // 2 ; "
    "np.maximum(<amount>, <number>) ; (t - t.min()).dt.days ; t.dt.month ; x % 3 ; x.round(1) ; "
    "<number> * (<amount>) ; 2**z ; x - x.quantile(.5) ; x.astype(float) ; z^(2)",
    "positive": "x ; z ; Z ; n ; `a b` ; soil.depth ; sqrt(x) ; exp(w) ; `z` ; exp10(w)",
    "number": "2 ; 1.50 ; 1e1 ; .5 ; 10**3 ; np.pi ; 1_000 ; np.log(2) ; 3.",
    "test": "x > 5 ; w<=0 ; g == 'a' ; g != \"b\" ; (<test>) & (<test>) ; (<test>) | b ; ~b ; "
    "(<test>) ^ (w > 0) ; g.isin(['a', 'c']) ; x.between(2, 5) ; t > '2024-06-01' ; n == 2",
    "special": "(1 | <group>) ; (<term> | <group>) ; (0 + x || <group>) ; (1 + z|<group>) ; "
    "offset(<amount>) ; gp(<amount>) ; gp(x, <positive>, k=9) ; gp (z, nu=2.5, k=5)",
    "group": "g ; n ; g/n ; g:h ; C(n) ; `g` / factor(h) ; n:g/b ; t ; a b",
}
_HOSTILE = (
    "np.savetxt('marker', []) ; open('marker', 'w') ; __import__('os') ; x.to_csv('marker') ; "
    "x.__class__ ; np.load ; exit ; eval('1') ; (lambda: 1)() ; [c for c in g] ; x.pipe(exit) ; "
    "9**9**9 ; int(9)**int(9)**int(9) ; 10**9 ; 100000000 ; 1000 ; 3000 ; 1e308 ; 0 ; -1 ; None ; "
    "1 << 10**9 ; 'a' * 10**9 ; (g + g) * 10**9 ; '%999999999d' % 1 ; [1] * 10**9 ; out=x ; "
    "np.round(x, 10**9) ; np.power(10**30, n * 10**8) ; x.astype('U999999999') ; np.ones(10**9) ; "
    "x.astype(object) ; g.str.repeat(10**9) ; g.cumsum() ; g.str.contains('(a*)*b') ; np.inf ; "
    "bs(x, df=1000, degree=20) ; cr(x, df=999) ; poly(x, 100) ; poly(x, 1) ; range(10**9) ; "
    "hashed(g, levels=1000) ; C(x) ; . ; (.)**20 ; (x+z+w)**100 ; _state={} ; np.nan ; t ; g ; "
    "np.timedelta64(0, 'D') ; np.datetime64('NaT') ; '`' ; \"'\" ; ` ; ' ; ( ; ) ; [ ; ] ; { ; } ; "
    "~ ; | ; || ; ^ ; ** ; , ; = ; \\ ; \x00 ; \n ; é ; ² ; ٣ ; [] ; {} ; () ; True ; 1j ; str ; "
    "gp(x, z, k=2000) ; levels=range(1000) ; df=1000 ; [[1]] ; [x, z] ; {'a': x} ; t.dt ; g.str"
)
_TOKEN = r"`[^`]*`|'[^']*'|[\w.]+|\*\*|\s+|."
_MAX_DEPTH = 6
"""Below it only the first forms of a word are drawn, so that a formula ends."""


def sensible(rng: random.Random, word="formula", depth=0):
    forms = _GRAMMAR[word].split(" ; ")
    form = rng.choice(forms if depth < _MAX_DEPTH else forms[:2])
    return re.sub(r"<([a-z]+)>", lambda found: sensible(rng, found[1], depth + 1), form)


def _piece(rng):
    if rng.random() < 0.5:
        return rng.choice(_HOSTILE.split(" ; "))
    return sensible(rng, rng.choice(list(_GRAMMAR)[2:]), _MAX_DEPTH - 2)


def _call(rng, names, depth=2):
    """Any of the names, with any arguments."""

    def argument():
        if depth and rng.random() < 0.25:
            return _call(rng, names, depth - 1)
        return _piece(rng) if rng.random() < 0.5 else rng.choice([*"xzngtbh12", "'a'", "[1, 2]"])

    name = rng.choice(names)
    owner = f"({argument()})" if name.startswith(".") else ""
    return f"{owner}{name}({', '.join(argument() for _ in range(rng.randrange(4)))})"


def hostile(rng: random.Random, names):
    """A call of one of the names, or a formula with pieces replaced, removed and repeated."""
    if rng.random() < 0.4:
        return f"y ~ {rng.choice(['I', 'C', 'offset', 'gp'])}({_call(rng, names)})"
    tokens = re.findall(_TOKEN, sensible(rng), re.DOTALL)
    for _ in range(rng.randrange(3)):
        start = rng.randrange(len(tokens) + 1)
        stop = start + rng.choice([0, 1, 1, 1, 2, 3, 5])
        repeated = tokens[start:stop] * rng.choice([0, 2, 25, 150, 2000])
        tokens[start:stop] = rng.choice([[_piece(rng)], [_call(rng, names)], repeated])
    return "".join(tokens)
