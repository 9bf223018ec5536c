"""A job whose steps crash or hang on request."""

import ctypes
import os
import resource
import subprocess
from pathlib import Path

from onnx_parity.engines.processes.child import NativeFaultError, guarded


def hang():
    subprocess.Popen(["sleep", "3600"])
    Path("hanging").touch()
    ctypes.PyDLL(None).sleep(3600)


def steps(*names):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    actions = {"fine": os.getpid, "abort": os.abort, "exit": lambda: os._exit(0), "hang": hang}
    outcomes = []
    for number, name in enumerate(names):
        try:
            with guarded(f"{number} {name}"):
                actions[name]()
            outcomes.append("done")
        except NativeFaultError as fault:
            outcomes.append(str(fault))
    return outcomes
