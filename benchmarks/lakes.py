"""The US lakes of Lee, Dahl, Ovaskainen and Dunson: github.com/changwoo-lee/cobin-reproduce."""

_NAMES = "agkffact bfi cbnf conif crophay fert manure pestic1997 urbmdhi"
COVARIATES = _NAMES.split()
FORMULA = "MMI_BENT ~ " + " + ".join(f"np.log2(1 + {name})" for name in COVARIATES)
