"""Files of named arrays with a JSON header. They are NumPy ``.npz`` files, and hold no pickle."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from mmspace._runtime.types import Array


def write_archive(path: str | os.PathLike[str], header: Any, arrays: dict[str, Array]) -> None:
    """Replace the file at `path` in one step, so that a failure leaves the old one whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    members: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8), **arrays}
    try:
        with draft.open("xb") as file:
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Array]]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                assert archive.zip is not None
                if broken := archive.zip.testzip():
                    raise ValueError(f"{broken} fails its checksum")
                arrays = dict(archive)
            return json.loads(arrays.pop("header").tobytes()), arrays
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each have errors of their own.
            raise ValueError(f"{path} is damaged, or was not saved by mmspace ({error!r}).") from error
