#!/usr/bin/env python
import os
from pathlib import Path

from niadra_console.cli import main

if __name__ == "__main__":
    # A checkout keeps its data beside the code; an installed copy uses the user's data folder.
    os.environ.setdefault("NIADRA_DATA_DIR", str(Path(__file__).resolve().parent / "data"))
    main()
