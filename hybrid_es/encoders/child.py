"""The child process that exports a model or serves the original: `python -m hybrid_es.encoders.child`.

It reads a JSON line for each request. It answers with a JSON line, followed by the rows as float32 bytes.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_es.core.errors import HybridError
from hybrid_es.encoders.original import Original


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when we stop
    kind, name, revision = sys.argv[1:]
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries print
    original = None
    for line in sys.stdin.buffer:
        request = json.loads(line)
        rows: Any = np.empty(0)
        try:
            original = original or Original(kind, name, revision or None, "cpu" if "export" in request else None)
            if "export" in request:
                from hybrid_es.encoders.export import export

                export(original, Path(request["export"]))
            elif request["texts"]:
                rows = original.run(request["texts"], request["query"])
            reply: dict[str, Any] = {"shape": rows.shape, "gpu": original.on_gpu}
        except HybridError as error:
            reply = {"error": str(error)}
        except Exception as error:
            reply = {"error": f'The model "{name}" failed: {type(error).__name__}: {error}'}
        out.write(json.dumps(reply).encode() + b"\n" + rows.astype(np.float32).tobytes())
        out.flush()
    os._exit(0)  # unloading torch takes a second


if __name__ == "__main__":
    main()
