"""A pickled module on its way to becoming one of ours."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import nn

from yolo_edge.model.inert_pickle import Record
from yolo_edge.model.network import UnsupportedError

Translator = Callable[["Part"], nn.Module]

_ORIGINS = ("torch.nn.", "ultralytics.nn.", "models.")  # the last is YOLOv5's


class Part:
    """One pickled module, which tracks what has been taken from it."""

    def __init__(self, record: Record, where: str, translators: Mapping[str, Translator]) -> None:
        self.where, self.path, self._translators = where, record.path, translators
        if not isinstance(record.state, dict) or "_modules" not in record.state:
            raise UnsupportedError(f"it names {record.path} where a module should be")
        self.kind = record.path.rpartition(".")[2]
        self.attributes: dict[str, Any] = record.state
        members = {**record.state["_parameters"], **record.state["_buffers"]}
        members |= record.state["_modules"]
        self.unused = {name: member for name, member in members.items() if member is not None}

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def child(self, name: str) -> Part:
        return Part(self.unused.pop(name), f"{self.where}.{name}".lstrip("."), self._translators)

    def children(self) -> Iterator[Part]:
        return (self.child(name) for name in list(self.unused))

    def translated(self) -> nn.Module:
        if not self.path.startswith(_ORIGINS) or self.kind not in self._translators:
            raise self.unsupported("is not a block that yolo_edge knows")
        module = self._translators[self.kind](self)
        if self.unused:
            raise self.unsupported(f"has parts that we do not know: {', '.join(self.unused)}")
        return module

    def ignore(self, *names: str) -> None:
        for name in names:
            self.unused.pop(name, None)

    def chain(self, *names: str) -> nn.Sequential:
        return nn.Sequential(*map(self.module, names))

    def module(self, name: str) -> nn.Module:
        return self.child(name).translated()

    def modules(self, name: str) -> list[nn.Module]:
        return [part.translated() for part in self.child(name).children()]

    def fill(self, module: nn.Module) -> nn.Module:
        module.load_state_dict({name: self.unused.pop(name) for name in module.state_dict()})
        if not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
            raise self.unsupported("has NaN or infinite weights")
        return module

    def expect(self, **expected: Any) -> None:
        """Refuse settings, where the checkpoint has them, that would change the block's meaning."""
        for attribute, value in expected.items():
            if self.attributes.get(attribute, value) != value:
                raise self.unsupported(f"has {attribute}={self[attribute]!r}; expected {value!r}")

    def unsupported(self, problem: str) -> UnsupportedError:
        return UnsupportedError(f"layer {self.where} ({self.path}) {problem}")
