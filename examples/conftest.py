"""Lets the examples' tests import their modules here. In a copied folder, pytest does that by itself."""

import sys
from pathlib import Path

sys.path += [str(readme.parent) for readme in sorted(Path(__file__).parent.glob("*/README.md"))]
