"""Runs the chapters at full size, and stores their outputs for the book."""

import os
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat

os.environ["TQDM_DISABLE"] = "1"
for path in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("[0-9]_*/*.ipynb"))):
    print(path.name, flush=True)
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=None, record_timing=False).execute()
    nbformat.write(notebook, path)
    subprocess.run([Path(sys.executable).with_name("nbdev_clean"), "--fname", path], check=True)
