"""Only parse the files, with Python's json module."""

import json
import sys
from pathlib import Path

for name in sys.argv[1:]:
    json.loads(Path(name).read_bytes())
