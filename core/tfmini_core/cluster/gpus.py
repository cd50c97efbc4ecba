"""What a task says of its GPUs, and which of them a session sees, under which numbers."""

from __future__ import annotations

from typing import NamedTuple

from tfmini_core.errors import InvalidArgumentError


class GpuOptions(NamedTuple):
    """A ConfigProto's GPU settings. A server's are the defaults for those of its sessions."""

    max_count: int | None = None  # device_count['GPU']
    visible: tuple[int, ...] = ()  # the card behind each of GPU:0, GPU:1...; none means all
    memory_fraction: float = 1.0

    def with_defaults(self, defaults: GpuOptions) -> GpuOptions:
        fields = zip(self, defaults, GpuOptions())
        return GpuOptions._make(theirs if own == unset else own for own, theirs, unset in fields)

    def chosen(self, count: int, task: str) -> tuple[int, ...]:
        """Which of a task's `count` cards to use. With no card, any `visible` is accepted."""
        if count and (unknown := [number for number in self.visible if number >= count]):
            raise InvalidArgumentError.of(
                f"gpu_options.visible_device_list names GPU {unknown[0]}, but {task} has {count}",
                "count from 0, among the cards that CUDA_VISIBLE_DEVICES leaves",
            )
        return (self.visible or tuple(range(count)))[: self.max_count] if count else ()


class GpuInfo(NamedTuple):
    memory_limit: int  # in bytes
    description: str  # in the form of TensorFlow's `physical_device_desc`


class TaskGpus(NamedTuple):
    cards: tuple[GpuInfo, ...] = ()
    why_none: str = "it has none"
    fix: str = ""
    defaults: GpuOptions = GpuOptions()

    def seen_with(self, options: GpuOptions, task: str) -> TaskGpus:
        """As a session sees them: its GPU:0 first, and each with the session's share of memory."""
        options = options.with_defaults(self.defaults)
        if options.max_count == 0:
            return NONE_WANTED
        chosen = (self.cards[number] for number in options.chosen(len(self.cards), task))
        cards = tuple(
            card._replace(memory_limit=int(card.memory_limit * options.memory_fraction))
            for card in chosen
        )
        return TaskGpus(cards, self.why_none, self.fix)


NONE_WANTED = TaskGpus((), "the ConfigProto has device_count={'GPU': 0}", "leave that out")
