"""The US lakes of Lee, Dahl, Ovaskainen and Dunson: github.com/changwoo-lee/cobin-reproduce."""

COVARIATES = [
    "agkffact",
    "bfi",
    "cbnf",
    "conif",
    "crophay",
    "fert",
    "manure",
    "pestic1997",
    "urbmdhi",
]
FORMULA = "MMI_BENT ~ " + " + ".join(f"np.log2(1 + {name})" for name in COVARIATES)
