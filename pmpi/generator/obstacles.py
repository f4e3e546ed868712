"""obstacles.py OUTPUT: lists, for `ckptpmpi doctor`, the functions whose use refuses a checkpoint."""

import sys
from pathlib import Path

from table import Table, symbol

if __name__ == "__main__":
    rows = [row for row in Table().rows.values() if row.kind == "unsaved" or "refuses" in row.options]
    Path(sys.argv[1]).write_text("".join(sorted(f'"{symbol(row.name)}",\n' for row in rows)))
