"""Giving every rank rank 0's buffers, such as batch normalisation's statistics."""

from typing import Any

import torch

from gradwire.client.job import native, rank, size


class Buffers:
    """The buffers in the model's state dict. They are sent beside the gradients, bit for bit."""

    def __init__(self, model: torch.nn.Module | None, in_step: bool) -> None:
        """`in_step` if all ranks push and take together. Otherwise only rank 0's pushes count."""
        modules = model.modules() if model is not None and size() > 1 else ()
        # Buffers are looked up by owner and name, since a module may replace one with a new tensor.
        self._places = [
            (module._buffers, name)
            for module in modules
            for name in list(module._buffers.keys())
            if name not in getattr(module, "_non_persistent_buffers_set", ())
        ]
        self._in_step = in_step
        self._is_root = rank() == 0
        self._declare(self._current())

    def push(self) -> None:
        if not self._places or not (self._in_step or self._is_root):
            return
        buffers = self._current()
        if _form(buffers) != self._form:
            if not self._in_step:
                raise RuntimeError(
                    "a buffer of the model has changed its shape or type; run the model on a batch "
                    "before wrapping its optimizer, or pass broadcast_buffers=False"
                )
            self._declare(buffers)
        for group in self._groups:
            group.push(buffers if self._is_root else None)

    def wait(self) -> None:
        for group in self._groups:
            group.table.wait()

    def take(self) -> None:
        """Overwrites the buffers with what rank 0 pushed last."""
        if not self._groups or _form(buffers := self._current()) != self._form:
            return
        if not self._in_step and self._is_root:
            return
        for group in self._groups:
            group.table.pull()
            group.table.wait()
            torch._foreach_copy_([buffers[i] for i in group.members], group.values)

    def _current(self) -> list[torch.Tensor]:
        # Writing through `data` keeps a graph that is retained for another backward pass valid.
        buffers = (owner[name] for owner, name in self._places if name in owner)
        return [
            torch.view_as_real(buffer.data) if buffer.is_complex() else buffer.data
            for buffer in buffers
            if buffer is not None and buffer.layout == torch.strided and buffer.numel() > 0
        ]

    def _declare(self, buffers: list[torch.Tensor]) -> None:
        self._form = _form(buffers)
        self._groups = []
        for dtype in (torch.float32, torch.float64):
            if members := [i for i, each in enumerate(buffers) if _carrier(each) == dtype]:
                self._groups.append(_Group(buffers, members, dtype, self._in_step))


class _Group:
    """The buffers of one type, as a table. With `in_step` it is a sum; other ranks add zeros."""

    def __init__(
        self, buffers: list[torch.Tensor], members: list[int], dtype: torch.dtype, in_step: bool
    ) -> None:
        self.members = members
        first = torch.cat([buffers[i].reshape(-1).to("cpu", dtype) for i in members])
        tensor = "the model's buffers", first.shape, first.view(torch.float32)
        self.table = native().declare_reduction(
            [tensor], False, exact=True, doubles=dtype == torch.float64, latest=not in_step
        )
        self._flat = torch.frombuffer(self.table.gradient(0), dtype=dtype)
        values = torch.frombuffer(self.table.values(0), dtype=dtype)
        sizes, shapes = zip(*((buffers[i].numel(), buffers[i].shape) for i in members), strict=True)
        self._outgoing, self.values = (
            [part.view(shape) for part, shape in zip(flat.split(sizes), shapes, strict=True)]
            for flat in (self._flat, values)
        )

    def push(self, buffers: list[torch.Tensor] | None) -> None:
        if buffers is None:
            self._flat.zero_()
        else:
            torch._foreach_copy_(self._outgoing, [buffers[i] for i in self.members])
        self.table.push(0)


def _form(buffers: list[torch.Tensor]) -> list[Any]:
    return [(buffer.dtype, buffer.shape) for buffer in buffers]


def _carrier(buffer: torch.Tensor) -> torch.dtype:
    """float32 if that holds the buffer's values exactly, and otherwise float64."""
    fits = buffer.dtype == torch.float32 or buffer.element_size() < 4
    return torch.float32 if fits else torch.float64
