import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _compile_each_program_once(tmp_path_factory):
    """Compiling is most of the tests' time, and jaxreg itself keeps only its latest programs."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    gc.freeze()  # The libraries' objects would be searched at every collection.


class Reference:
    """The folder of outside data, which is read in place and is no part of the project."""

    def __truediv__(self, name):
        root, folder = Path(__file__).parents[2] / "shared" / "data", Path(name).parts[0]
        if not (root / folder).is_dir():
            pytest.skip(f"../shared/data/{folder} is absent; see docs/reference-data.md")
        return root / name


@pytest.fixture(scope="session")
def reference():
    return Reference()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles."""
    events = []

    def listen(event, _seconds, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
