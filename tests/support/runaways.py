"""Jobs for grading's workers that go wrong in a process of their own, as a compiler may."""

import os
import subprocess
import sys
import time

# Starts another, as a compiler's driver does. The last in the chain takes the memory. Each leaves its id in a folder.
CHILD = """
import os, subprocess, sys, time
script, folder, megabytes, more = sys.argv[1:]
open(os.path.join(folder, str(os.getpid())), "w").close()
if int(more):
    subprocess.run([sys.executable, "-c", script, script, folder, megabytes, str(int(more) - 1)])
held = b"x" * (int(megabytes) << 20)
time.sleep(300)
"""


def prepare():
    return run


def run(job):
    what, folder = job
    if what == "ends":
        return "done"
    child = subprocess.Popen([sys.executable, "-c", CHILD, CHILD, folder, "1100" if what == "grows" else "0", "1"])
    if what == "crashes":
        while len(os.listdir(folder)) < 2:  # noqa: PTH208
            time.sleep(0.05)
        time.sleep(1.5)  # long enough for the parent to have looked
        os._exit(1)
    return child.wait()
