"""Runs the named benchmarks, or all of them: `python -m benchmarks [NAME ...]`."""

import importlib
import pkgutil
import sys
from pathlib import Path

modules = pkgutil.iter_modules([str(Path(__file__).parent)])
known = [module.name for module in modules if not module.ispkg and not module.name.startswith("_")]
wanted, sys.argv[1:] = sys.argv[1:] or known, []
if unknown := set(wanted) - set(known):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. Choose from: {', '.join(known)}.")
for name in wanted:
    print(f"\n== {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
