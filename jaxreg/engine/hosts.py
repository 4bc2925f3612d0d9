"""Share results, and errors, among the processes of a jax.distributed job."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxreg.errors import InputError, listing


@dataclass(frozen=True)
class Hosts:
    index: int = 0
    count: int = 1

    @staticmethod
    def of(distributed: object) -> "Hosts":
        if not distributed:
            return Hosts()
        if not jax.distributed.is_initialized():  # Each process would fit its own rows alone, in silence.
            raise InputError("distributed=True needs jax.distributed.initialize() to be called first")
        return Hosts(jax.process_index(), jax.process_count())

    def gather(self, work: Callable[[], Any]) -> list[Any]:
        """What `work` returned in each process: numbers, text and float arrays, in lists and dicts.

        A process that fails still takes part, so that the others raise its message and do not wait for ever.
        """
        if self.count == 1:
            return [work()]
        failure = None
        try:
            message = json.dumps({"result": work()}, default=_encode)
        except Exception as error:
            failure, message = error, json.dumps({"error": str(error) or repr(error)})
        replies = [json.loads(reply, object_hook=_decode) for reply in _exchange(message.encode())]
        for index, reply in enumerate(replies):
            if "error" in reply:
                raise InputError(f"process {index}: {reply['error']}") from failure
        return [reply["result"] for reply in replies]

    def require_same(self, options: Mapping[str, Any]) -> None:
        """Processes that took different paths would wait for each other for ever."""
        if self.count == 1:
            return
        shared = {name: value for name, value in options.items() if name not in ("sample_weight", "progress")}
        first, *others = self.gather(lambda: {name: _describe(value) for name, value in shared.items()})
        for index, other in enumerate(others, 1):
            if names := sorted({name for name, _ in first.items() ^ other.items()}):
                raise InputError(f"process {index} and process 0 differ in {listing(names)}; they must agree")

    def each(self, work: Callable[[], Any]) -> Any:
        """This process's own result, once `work` has succeeded in all."""
        results: list[Any] = []
        self.gather(lambda: results.append(work()))
        return results[0]


def _exchange(message: bytes) -> list[bytes]:
    from jax.experimental.multihost_utils import process_allgather

    lengths = process_allgather(np.array(len(message)))
    padded = message.ljust(1 << int(lengths.max()).bit_length())  # few sizes, so few compilations
    return [reply.tobytes() for reply in process_allgather(np.frombuffer(padded, np.uint8))]


def _describe(value: Any) -> str:
    leaves = jax.tree.leaves(value)
    return repr([None if callable(leaf) else np.asarray(leaf).tolist() for leaf in leaves])


def _encode(value: Any) -> Any:
    return {"__shape__": value.shape, "values": value.tolist()} if value.shape else value.item()


def _decode(value: dict[str, Any]) -> Any:
    return np.reshape(value["values"], value["__shape__"]) if "__shape__" in value else value
