"""Disks and systems that lack what Linux usually has."""

import subprocess
import sys


def test_windows_gets_one_line_about_wsl():
    code = """import click, runpy, signal, sys
sys.platform = 'win32'; del signal.SIGHUP; sys.modules['fcntl'] = None
runpy.run_module('hmwave')"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and "WSL" in done.stderr
