"""The on-disk cache of compiled kernels, in a directory of each test's own."""

import pytest

from app.core import jit


def square(x):
    return x * x


def run_new_kernel():
    """Compile or load `square`, as a new process would. Return whether the cache had it."""
    dispatcher = jit.kernel(square)
    assert dispatcher(3.0) == 9
    return bool(dispatcher.stats.cache_hits)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_truncated_cache_file_is_rebuilt(pattern, fraction, tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_CACHE", tmp_path)
    assert not run_new_kernel()
    (path,) = tmp_path.glob(pattern)
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    assert not run_new_kernel()
    assert run_new_kernel()


def test_unwritable_cache_directory_is_reported_with_its_setting(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # root can write to a read-only directory, but not below a file
    monkeypatch.setattr(jit, "_CACHE", tmp_path / "file" / "cache")
    with pytest.raises(OSError, match=r"Not a directory.*NUMBA_CACHE_DIR"):
        jit.kernel(square)
