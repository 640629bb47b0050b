"""Draws regression.png, by running the first example of regression.md."""

import re
from pathlib import Path

example, *_ = re.findall(r"```python\n(.*?)```", Path("docs/regression.md").read_text(), re.DOTALL)
exec(example.replace("effect.png", str(Path(__file__).with_suffix(".png"))), {})
