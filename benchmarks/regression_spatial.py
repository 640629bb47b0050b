"""Spatial micobin on the 949 lakes. Pass the path of mmi_lakecat.csv, a method, and the map's."""

import sys
import time

import pandas as pd

from cb_models.regression import compare, regress

from .lakes import FORMULA

path, method, picture, *options = sys.argv[1:]
lakes, start = pd.read_csv(path).query("MMI_BENT > 0"), time.process_time()
term = f"gp({', '.join(['easting', 'northing', *options])})"
fit = regress(f"{FORMULA} + {term}", lakes, link="cobit", method=method, progress=False)
print(f"{time.process_time() - start:.0f} CPU seconds", fit.summary(), compare([fit]), sep="\n")
fit.plot_map().savefig(picture, dpi=90)
