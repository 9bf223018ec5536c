"""The address of a service that is down."""

import atexit
import socket

# It is bound and never listens, so it refuses connections and no other program can take the port.
_held = socket.socket()
_held.bind(("127.0.0.1", 0))
atexit.register(_held.close)
DOWN = f"127.0.0.1:{_held.getsockname()[1]}"
