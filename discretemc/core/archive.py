"""A tree of fitted state to and from one file, with no pickle. See docs/saved-format.md."""

import dataclasses
import hashlib
import json
import math
import zipfile
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import discretemc.data.units  # noqa: F401  with it come all the records of the data layer
from discretemc import __version__
from discretemc._utils.files import PathLike, replacing
from discretemc._utils.memory import require_memory
from discretemc._utils.records import RECORDS, build_record
from discretemc.core.codecs import CODECS

FORMAT_VERSION = 2

_MANIFEST = "discretemc.json"
_JSON_TYPES = {type(None), bool, int, str}
_ZIP_MAGIC = b"PK\x03\x04"
_MALFORMED = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class ArchiveError(ValueError):
    """A file that cannot be used: foreign, damaged, too new, or in need of a plugin."""


class Models(Protocol):
    """How to take models apart and rebuild them, which needs the registry above this layer."""

    def split(self, model: Any) -> tuple[str, dict[str, Any]]:
        """The model's registered name and attributes; a ValueError if it has no name."""

    def builder(self, name: str, version: int) -> Callable[[dict[str, Any]], Any]:
        """What makes a model of that name from its attributes, as that format has them."""

    def record(self, name: str, fields: dict[str, Any], version: int) -> Any:
        """The record of that name, from its fields as that format has them."""

    def check(self, model: Any) -> None:
        """A ValueError that names the part, if the model's parts do not fit each other."""


@cache
def _tag_of(kind: type) -> str | None:
    return next((tag for tag, codec in CODECS.items() if issubclass(kind, codec.kind)), None)


class _Encoder:
    """Turns values into JSON. Large ones go in ``shared``, once each however often they occur."""

    def __init__(self, models: Models | None) -> None:
        self.models = models
        self.arrays: list[NDArray[Any]] = []
        self.shared: list[Any] = []
        self._record_names = {cls: name for name, cls in RECORDS.items()}
        self._met: dict[int, tuple[int, Any]] = {}  # holds each value, so that no id is reused

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON_TYPES or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return value if set(map(type, value)) <= _JSON_TYPES else list(map(self.encode, value))
        if not self._is_shared(value):
            return self._tagged(value)
        if id(value) not in self._met:
            self.shared.append(self._tagged(value))
            self._met[id(value)] = len(self.shared) - 1, value
        return {"shared": [self._met[id(value)][0]]}

    def _is_shared(self, value: Any) -> bool:
        return isinstance(value, np.ndarray | pd.Index) or type(value) in self._record_names

    def _tagged(self, value: Any) -> dict[str, list[Any]]:
        kind: type = type(value)
        if kind in self._record_names:
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"record": [self._record_names[kind], self.encode(fields)]}
        tag = _tag_of(kind)
        if tag == "objects" and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": [len(self.arrays) - 1, value.flags.writeable]}
        if tag is not None:
            return {tag: self.encode(list(CODECS[tag].split(value)))}
        if self.models is not None and hasattr(value, "fit"):
            name, attributes = self.models.split(value)
            return {"model": [name, self.encode(attributes)]}
        raise TypeError(f"a value of type {kind.__module__}.{kind.__qualname__} cannot be saved")


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError) else repr(error)


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, manifest: Any, models: Models | None) -> None:
        self.archive, self.models = archive, models
        self.shared, self.version = manifest["shared"], manifest["format"]
        self._built: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if type(node) is list:
            return node if set(map(type, node)) <= _JSON_TYPES else list(map(self.decode, node))
        if type(node) is not dict:
            return node
        ((tag, parts),) = node.items()
        if tag == "shared":
            if parts[0] not in self._built:
                self._built[parts[0]] = self.decode(self.shared[parts[0]])
            return self._built[parts[0]]
        if tag == "array":
            return self._array(*parts)
        if tag == "record":
            return self._record(parts[0], self._fields(parts[1]))
        if tag == "model" and self.models is not None:
            # The builder comes first, since the model's module defines its records.
            build = self.models.builder(parts[0], self.version)
            return build(self._fields(parts[1]))
        return CODECS[tag].join(*self.decode(parts))

    def _fields(self, node: Any) -> dict[str, Any]:
        """The fields of a record or model. An error says which of them could not be read."""
        fields = {}
        for name, part in zip(*node["dict"], strict=True):
            try:
                fields[name] = self.decode(part)
            except ArchiveError:
                raise
            except _MALFORMED as error:
                raise ValueError(f"in {name}: {_cause(error)}") from error
        return fields

    def _array(self, number: int, is_writeable: bool) -> NDArray[Any]:
        with self.archive.open(f"{number}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # the checksum is verified only at the member's end
                raise ValueError(f"array {number} is longer than its header says")
        array.flags.writeable = is_writeable
        return array

    def _record(self, name: str, fields: dict[str, Any]) -> Any:
        if self.models is None:
            return build_record(name, fields)
        return self.models.record(name, fields, self.version)


def write(path: PathLike, kind: str, tree: Any, models: Models | None = None) -> None:
    """Save the tree atomically, as a file of that kind: ``"model"`` or ``"checkpoint"``."""
    encoder = _Encoder(models)
    header = {"format": FORMAT_VERSION, "kind": kind, "written_by": __version__}
    manifest = header | {"tree": encoder.encode(tree), "shared": encoder.shared}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so that one model always gives the same bytes.
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        manifest["checksums"] = [member.CRC for member in archive.infolist()]
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, separators=(",", ":")))


def _check_members(archive: zipfile.ZipFile, checksums: list[int]) -> None:
    """A ZIP tool that replaces a member renews its checksum, but not the manifest's copy."""
    for number, checksum in enumerate(checksums):
        if checksum != archive.getinfo(f"{number}.npy").CRC:
            raise ValueError(f"{number}.npy is not the array that was saved")


def read(path: PathLike, kind: str, models: Models | None = None) -> Any:
    """The tree in a file of that kind."""
    foreign = ArchiveError(f"{path} is not a discretemc {kind}")
    with open(path, "rb") as file:
        if file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            raise foreign
        try:
            archive = zipfile.ZipFile(file)
            if _MANIFEST not in archive.namelist():
                raise foreign
            require_memory(sum(item.file_size for item in archive.infolist()), f"loading {path}")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise ArchiveError(
                    f"{path} was written in a newer format, by discretemc "
                    f"{manifest['written_by']}; this is {__version__}, so upgrade to read it"
                )
            if manifest["kind"] != kind:
                raise ArchiveError(f"{path} is a {manifest['kind']}, not a {kind}")
            if kind == "checkpoint" and manifest["format"] < FORMAT_VERSION:
                raise ArchiveError(
                    f"the checkpoint {path} is of another fit, by discretemc "
                    f"{manifest['written_by']}; delete it or choose another path"
                )
            tree = _Decoder(archive, manifest, models).decode(manifest["tree"])
            if models is not None:
                models.check(tree)
            _check_members(archive, manifest["checksums"] if manifest["format"] > 1 else [])
            return tree
        except ArchiveError:
            raise
        except ImportError as error:
            raise ArchiveError(f"{path} needs a package that is missing: {error}") from error
        except _MALFORMED as error:
            raise ArchiveError(f"{path} is truncated or damaged: {_cause(error)}") from error


class _Digester(_Encoder):
    """Spells out every value, so that sharing and memory layout make no difference."""

    def encode(self, value: Any) -> Any:
        if type(value) is np.ndarray and not value.dtype.hasobject:
            digest = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            return [value.dtype.str, value.shape, digest.hexdigest()]
        return self._tagged(value) if self._is_shared(value) else super().encode(value)


def fingerprint(tree: Any) -> str:
    """A digest that changes with any value in the tree."""
    return hashlib.sha256(json.dumps(_Digester(None).encode(tree)).encode()).hexdigest()
