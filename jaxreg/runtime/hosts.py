"""Share results, and errors, among the processes of a jax.distributed job."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg.errors import InputError, listing, option

T = TypeVar("T")
AXIS = "hosts"


@dataclass(frozen=True)
class Hosts:
    index: int = 0
    count: int = 1

    @staticmethod
    def of(distributed: object) -> "Hosts":
        if not distributed:
            return Hosts()
        if not jax.distributed.is_initialized():  # Each process would fit its own rows alone, in silence.
            raise InputError(
                f"{option('distributed', True)} needs jax.distributed.initialize() to be called first"
            )
        return Hosts(jax.process_index(), jax.process_count())

    @cached_property
    def mesh(self) -> Mesh | None:
        """One device of each process, however many it has."""
        if self.count == 1:
            return None
        return Mesh(np.array([jax.local_devices(index)[0] for index in range(self.count)]), (AXIS,))

    def gather(self, work: Callable[[], T]) -> list[T]:
        """What `work` returned in each process: numbers, text and float arrays, in lists and dicts.

        A tuple comes back as a list.

        A process that fails still takes part, so that the others raise its message and do not wait for ever.
        """
        if self.count == 1:
            return [work()]
        failure = None
        try:
            message = json.dumps({"result": work()}, default=_encode)
        except Exception as error:
            failure, message = error, json.dumps({"error": str(error) or repr(error)})
        replies = [json.loads(reply, object_hook=_decode) for reply in self._exchange(message.encode())]
        for index, reply in enumerate(replies):
            if "error" in reply:
                raise InputError(f"process {index}: {reply['error']}") from failure
        return [reply["result"] for reply in replies]

    def require_same(self, describe: Callable[[], Mapping[str, str]]) -> None:
        """Processes that took different paths would wait for each other for ever, or add up unlike things."""
        if self.count == 1:
            return
        first, *others = self.gather(describe)
        for index, other in enumerate(others, 1):
            if names := sorted({option(name) for name, _ in first.items() ^ other.items()}):
                raise InputError(f"process {index} and process 0 differ in {listing(names)}; they must agree")

    def each(self, work: Callable[[], T]) -> T:
        """This process's own result, once `work` has succeeded in all."""
        results: list[T] = []
        self.gather(lambda: results.append(work()))
        return results[0]

    def shared_out(self, own: np.ndarray) -> jax.Array:
        """One array, of each process's own part along the first axis."""
        assert self.mesh is not None
        sharding, shape = (
            NamedSharding(self.mesh, PartitionSpec(AXIS)),
            (self.count * len(own), *own.shape[1:]),
        )
        return jax.make_array_from_single_device_arrays(
            shape, sharding, [jax.device_put(own, jax.local_devices()[0])]
        )

    def _exchange(self, message: bytes) -> list[bytes]:
        lengths = self._from_all(np.array(len(message)))
        padded = message.ljust(1 << int(lengths.max()).bit_length())  # few sizes, so few compilations
        return [reply.tobytes() for reply in self._from_all(np.frombuffer(padded, np.uint8))]

    def _from_all(self, own: np.ndarray) -> np.ndarray:
        assert self.mesh is not None
        everywhere = NamedSharding(self.mesh, PartitionSpec())
        return np.asarray(jax.jit(_unchanged, out_shardings=everywhere)(self.shared_out(own[None])))


def _unchanged(array: jax.Array) -> jax.Array:
    return array


def _encode(value: np.ndarray) -> object:
    """Lists of numbers would take twenty times as long."""
    if not value.shape:
        return value.item()
    return {"__shape__": value.shape, "dtype": value.dtype.str, "bytes": b64encode(value.tobytes()).decode()}


def _decode(value: dict[str, Any]) -> object:
    if "__shape__" not in value:
        return value
    return np.frombuffer(b64decode(value["bytes"]), value["dtype"]).reshape(value["__shape__"]).copy()
