"""Checks the bot's commitments against the published ones: python check_vectors.py FILE"""

import json
import sys
from pathlib import Path

from bot import commitment

vectors = json.loads(Path(sys.argv[1]).read_text())
for vector in vectors:
    found = commitment(vector["match_id"], vector["round"], vector["seat"], vector["gesture"], vector["salt"])
    if found != vector["commitment"]:
        sys.exit(f"{vector} gives {found}")
print(f"{len(vectors)} vectors hold")
