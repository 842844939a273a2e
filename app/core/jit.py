"""How Talweg compiles: three decorators, and one cache on disk for all compiled code."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from filelock import FileLock
from numba.core import caching, codegen, compiler, config
from numba.core.compiler_lock import global_compiler_lock
from platformdirs import user_cache_path

logger = logging.getLogger(__name__)


def _hash_core() -> str:
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_CACHE = Path(config.CACHE_DIR or user_cache_path("talweg")) / _hash_core()
_COMPILING = FileLock(_CACHE / "lock")


class CoreCacheLocator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """numba alone sees a change only in a function's own file, not in those that it calls."""

    def get_cache_path(self) -> str:
        return str(_CACHE)

    def ensure_cache_path(self) -> None:
        try:
            super().ensure_cache_path()
        except OSError as error:
            raise OSError(
                f"Cannot write the compile cache in {_CACHE.parent} ({error.strerror}), so set "
                "NUMBA_CACHE_DIR to a writable directory."
            ) from None

    @classmethod
    def from_function(cls, function: Any, source_path: str) -> Any:
        """Unlike numba's, propagate the error instead of reporting "no locator available"."""
        locator = cls(function, source_path)
        locator.ensure_cache_path()
        return locator


class _RebuildingCache(caching.FunctionCache):  # type: ignore[misc]
    """Treats an entry that cannot be loaded, such as a truncated file, as a cache miss."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception as error:  # unpickling a corrupt file can raise any type
            logger.warning("rebuilding a corrupt compile cache entry", extra={"cause": repr(error)})
            self.flush()
            return None


config.CACHE_LOCATOR_CLASSES = f"{__name__}.{CoreCacheLocator.__name__}"

# No blanket fastmath: it would remove the NaN checks that detect divergence. Without numba's
# runtime (`_nrt`) a function cannot allocate, and its array views cost no reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised and made machine code only as a part of the kernels that call it.

    numba would do both again at each level of a chain of calls, which takes five times as long.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a whole copy for the callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class _LinkOnlyCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_LINK_ONLY = {"no_cpython_wrapper": True, "pipeline_class": _LinkOnlyCompiler}


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    compile_or_load = dispatcher.compile

    def compile_once(argument_types: tuple[Any, ...]) -> Any:
        # Processes that start together take turns, so the later ones find the code in the cache.
        with global_compiler_lock, _COMPILING:
            # Left alone, numba compiles a function again for each constant that it is passed.
            return compile_or_load(tuple(map(numba.types.unliteral, argument_types)))

    dispatcher.compile = compile_once
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    dispatcher: Any = _compiled(function, nogil=True)
    dispatcher._cache = _RebuildingCache(function)  # as `cache=True` does with numba's class
    return cast(Function, dispatcher)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    # Unless it is stated, numba passes `forceinline` on from the first caller.
    return _compiled(function, forceinline=False, **_LINK_ONLY)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine that is small and hot enough to be copied into each caller."""
    return _compiled(function, forceinline=True, **_LINK_ONLY)
