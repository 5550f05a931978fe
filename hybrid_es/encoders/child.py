"""The child process that exports a model or serves the original: `python -m hybrid_es.encoders.child`.

It reads a JSON line for each request. It answers with a JSON line, followed by the rows as float32 bytes.
"""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from hybrid_es.core.errors import HybridError
from hybrid_es.encoders.original import Original


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when we stop
    kind, name, revision = sys.argv[1:]
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries print
    original = None
    for line in sys.stdin.buffer:
        request = orjson.loads(line)
        rows: Any = np.empty(0)
        try:
            original = original or Original(kind, name, revision or None, "cpu" if "export" in request else None)
            if "export" in request:
                from hybrid_es.encoders.export import export

                export(original, Path(request["export"]))
            elif "gpu" in request:
                rows = np.array([original.on_gpu])
            else:
                rows = original.run_tokens(**request) if "tokens" in request else original.run(**request)
            reply: dict[str, Any] = {"shape": rows.shape}
        except HybridError as error:
            reply = {"error": str(error)}
        except Exception as error:
            reply = {"error": f'The model "{name}" failed: {type(error).__name__}: {error}'}
        out.write(orjson.dumps(reply) + b"\n" + rows.astype(np.float32).tobytes())
        out.flush()
    os._exit(0)  # unloading torch takes a second


if __name__ == "__main__":
    main()
