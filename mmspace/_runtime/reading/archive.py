"""Files of named arrays with a JSON header. They are NumPy ``.npz`` files, and hold no pickle."""

import json
import math
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array


def write_archive(path: str | os.PathLike[str], header: Any, arrays: dict[str, Array]) -> None:
    """Replace the file at `path` in one step, so that a failure leaves the old one whole."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(
            f"{path} is a folder, a pipe or a device, which saving would replace. Give a file's path."
        )
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    members: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8), **arrays}
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """NumPy would allocate whatever shape the member claims, so that is compared with its size first."""
    with archive.open(member) as file:
        version = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.kind not in "biuf" or file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not an array of numbers of its stated size")
        file.seek(0)
        return np.lib.format.read_array(file)  # Reading to the end compares the checksum.


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Array]]:
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        raise ValueError(f"{path} is a pipe or a device. Copy it to a file first.")
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                reserve(sum(member.file_size for member in members), f"Opening {path}")
                arrays = {m.filename.removesuffix(".npy"): _read_member(archive, m) for m in members}
            return json.loads(arrays.pop("header").tobytes()), arrays
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each have errors of their own.
            raise ValueError(f"{path} is damaged, or was not saved by mmspace ({error!r}).") from error
