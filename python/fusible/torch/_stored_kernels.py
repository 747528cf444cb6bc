"""A region's compiled kernels as text, which an AOTInductor package stores after the region's description.

The text is `;FORMAT;DATA`, where the data is a folder as `.tar.xz` in base64. The folder has `launch.json`, which says
what the kernels are for, and a folder of kernels for each variant.
"""

import base64
import io
import json
import lzma
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor

from fusible import _core
from fusible.torch._types import dense_strides, has_strides, to_torch

SEPARATOR = ";"  # a description is percent-encoded, so it has none
_FORMAT = "1"
_LAUNCH = "launch.json"


def store(region: _core.Region, target: str, by_value: list[int], sizes: dict[str, int]) -> str:
    """`by_value` are the inputs that are scalars on the host. The kernels serve all sizes, and `sizes` best."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as name, tarfile.open(fileobj=archive, mode="w:xz") as tar:
        folder = Path(name)
        region.store(target, by_value, sizes, folder)
        (folder / _LAUNCH).write_text(json.dumps({"target": target, "by_value": by_value}))
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            entry = tarfile.TarInfo(str(file.relative_to(folder)))  # with no time or owner, so equal each time
            entry.size = file.stat().st_size
            tar.addfile(entry, io.BytesIO(file.read_bytes()))
    return SEPARATOR.join(["", _FORMAT, base64.urlsafe_b64encode(archive.getvalue()).decode()])


def restore(region: _core.Region, stored: str) -> None:
    """`stored` is what follows the first separator."""
    format, _, data = stored.partition(SEPARATOR)
    subject = f"the package's kernels for '{region.graph.name}'"
    if format != _FORMAT:
        raise _core.Error(f"{subject} have format {format[:16]!r}, and Fusible {_core.version} reads format {_FORMAT}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            with tarfile.open(fileobj=io.BytesIO(lzma.decompress(base64.urlsafe_b64decode(data)))) as tar:
                tar.extractall(folder, filter="data")
            launch = json.loads((folder / _LAUNCH).read_text())
            region.restore(launch["target"], launch["by_value"], folder)
        except (ValueError, KeyError, OSError, lzma.LZMAError, tarfile.TarError) as error:
            raise _core.Error(f"{subject} cannot be read: {error}") from None


def check_strides(region: _core.Region, inputs: Sequence[Tensor], symbols: Mapping[str, int]) -> None:
    """Other kernels could be made, but the rest of the package would still read such a tensor wrongly."""
    for value, tensor in zip(region.graph.inputs, inputs, strict=True):
        strides = to_torch(region.graph.type(value).strides, symbols) or dense_strides(tensor.shape)
        if tensor.numel() > 0 and not has_strides(tensor, strides):
            raise _core.Error(
                f"give the package inputs with the strides of its example: '{region.graph.name}' got a tensor of shape "
                f"{list(tensor.shape)} with strides {list(tensor.stride())}, and was compiled for {strides}"
            )
