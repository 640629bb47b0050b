"""Draws bayes.png, by running the last example of bayes.md."""

import re
from pathlib import Path

*_, example = re.findall(r"```python\n(.*?)```", Path("docs/bayes.md").read_text(), re.DOTALL)
exec(example.replace("fit.png", str(Path(__file__).with_suffix(".png"))), {})
