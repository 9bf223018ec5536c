"""Imports a user's modules in a worker: plugins, and the model that `FILE.py:NAME` names."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import sys
import traceback
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError, caused_by, unknown_name
from onnx_parity.core.plugins import not_imported
from onnx_parity.frameworks.own_code import Code
from onnx_parity.frameworks.sklearn.private import import_skl2onnx


class UserModules(contextlib.AbstractContextManager["UserModules"]):
    """A worker serves many models, so the files of another folder are forgotten on leaving."""

    def __init__(self, base: str) -> None:
        self._base = Path(base).absolute()
        self._folders: list[Path] = []
        self._plugins: list[types.ModuleType] = []
        if base not in sys.path:
            sys.path.append(base)  # last, so that it shadows no package

    def __exit__(self, *error: object) -> None:
        for folder in self._folders:
            sys.path[:] = [own for own in sys.path if own != str(folder)]  # MLflow adds it too
            _forget_modules_in(folder)

    def import_plugins(self, names: Sequence[str]) -> None:
        for name in names:
            with contextlib.suppress(UsageError):  # a plugin may hold only the classes of a model
                import_skl2onnx()
            with _loading(f"the plugin {name}"):
                self._plugins.append(module := self._imported(name))
                getattr(module, "register", lambda: None)()

    @contextlib.contextmanager
    def as_main(self) -> Iterator[None]:
        """Let the plugins stand for the script that saved a pickle, which calls that `__main__`."""
        own, script = sys.modules["__main__"], types.ModuleType("__main__")
        for plugin in self._plugins:
            vars(script).update({k: v for k, v in vars(plugin).items() if not k.startswith("__")})
        sys.modules["__main__"] = script
        try:
            yield
        finally:
            sys.modules["__main__"] = own

    def named(self, reference: str) -> tuple[Any, Any]:
        """Return the model that a reference names, and the rows if a factory gives those too."""
        place, _, name = reference.rpartition(":")
        with _loading(reference):
            found: Any = self._imported(place)
        for word in name.split("."):
            if not hasattr(found, word):
                raise UsageError(f"Cannot load {reference}. {_about_name(found, word)}")
            found = getattr(found, word)
        if isinstance(found, type) and _needs_arguments(found):
            raise UsageError(
                f"{reference} is a class that takes arguments. Make one in the module, and name "
                "that. Or save it with joblib, and load the file with --plugin."
            )
        if isinstance(found, type) or _is_factory(found):
            with _loading(reference):
                found = found()
        return found if isinstance(found, tuple) and len(found) == 2 else (found, None)

    def _imported(self, place: str) -> types.ModuleType:
        if not place.endswith(".py"):
            return importlib.import_module(place)
        path = self._base / Path(place).expanduser()
        if not path.is_file():
            raise UsageError(f"{place} is not a file. Check its path.")
        folder, package = path.parent, [path.stem]
        while (folder / "__init__.py").is_file() and _imports_relatively(path):
            folder, package = folder.parent, [folder.name, *package]
        self.search(folder)
        name = ".".join(package)
        if package[1:] or _is_found_as(name, path):
            return importlib.import_module(name)
        return _executed(f"{name.replace('.', '_')}_file", path)  # a library has its name

    def search(self, folder: Path) -> None:
        """Have a file's neighbours found before the modules of the base folder."""
        folder = folder.absolute()
        if folder == self._base or folder in self._folders:
            return
        if any((folder / Path(name).name).exists() for name in _modules_in(self._base).values()):
            _forget_modules_in(self._base)
        sys.path.insert([Path(own).absolute() for own in sys.path].index(self._base), str(folder))
        self._folders.append(folder)

    def prefer(self, folder: Path) -> None:
        """Have a logged model's own modules found before any that are installed, as MLflow does."""
        self.search(folder := folder.absolute())
        sys.path.insert(0, str(folder))


def _imports_relatively(path: Path) -> bool:
    return any(line.lstrip().startswith(b"from .") for line in path.read_bytes().splitlines())


def _is_found_as(name: str, path: Path) -> bool:
    if "." in name or name == "__main__":
        return False
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(name)
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path.resolve())


def _executed(name: str, path: Path) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _modules_in(folder: Path) -> dict[str, str]:
    """Return the file or the package folder of each imported module that stands in a folder."""
    found = {}
    for name, module in list(sys.modules.items()):
        own = getattr(module, "__dict__", {})
        place = next(iter(own.get("__path__") or ()), None) if "." not in name else None
        place = place or ("." not in name and own.get("__file__"))
        if place and Path(place).parent == folder and name not in ("__main__", "onnx_parity"):
            found[name] = str(place)
    return found


def _forget_modules_in(folder: Path) -> None:
    tops = _modules_in(folder)
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]


@contextlib.contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except SystemExit:
        raise UsageError(
            f"Cannot load {what}: it exits as it is imported. Put the part that runs as a script "
            'under `if __name__ == "__main__":`.'
        ) from None
    except ImportError as error:
        raise not_imported(what, error) from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"][-1:]
        place = "".join(f" ({Path(f.filename).name}, line {f.lineno})" for f in own)
        raise caused_by(error, f"Cannot load {what}{place}", "Correct the module.") from error


def _about_name(holder: Any, name: str) -> str:
    public = [own for own in dir(holder) if not own.startswith("_")]
    return (
        f"{unknown_name('name', name, public)} What stands under "
        '`if __name__ == "__main__":` is not run.'
    )


def _needs_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # a built-in one need not have a signature
        return not isinstance(function, type)
    return False


def _is_factory(found: Any) -> bool:
    """A function that needs no argument makes the model. One of `*args` is taken to want rows."""
    is_function = inspect.isroutine(found) or isinstance(found, functools.partial)
    if not (is_function or hasattr(found, "__wrapped__")) or not Code.recognises(found):
        return False
    if _needs_arguments(found):
        return False
    return all(p.kind != p.VAR_POSITIONAL for p in inspect.signature(found).parameters.values())
