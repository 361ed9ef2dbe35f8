"""Code versions: a hash of the source and the library versions that some modules depend on.

Dependencies are the static imports, including those inside functions. Comments, docstrings, formatting and
`TYPE_CHECKING` blocks do not affect a version.
"""

import ast
import hashlib
import json
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from tractline.disk import write_atomically
from tractline.hashing import hash_json

#: The distributions whose name differs from their import name.
_DISTRIBUTIONS = {"dotenv": "python-dotenv", "sklearn": "scikit-learn", "yaml": "pyyaml"}


class ModuleSummary(NamedTuple):
    syntax_hash: str
    #: Each imported dotted name, with the keys under which a dict literal in the module refers to it.
    imports: dict[str, list[str]]


@cache
def get_code_version(*modules: str, methods: tuple[str, ...] = ()) -> str:
    """Return a hash of `list_dependencies(*modules, methods=methods)`."""
    return hash_json(list_dependencies(*modules, methods=methods))[:12]


def list_dependencies(*modules: str, methods: tuple[str, ...] = ()) -> dict[str, str]:
    """Return the syntax hash of each module, and the version of each library, that `modules` import transitively.

    In a registry under `tractline.methods`, only the entries whose key is in `methods` are followed.
    """
    sources, versions, pending, selected = list_modules(), {}, list(modules), set(methods)
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if package == "tractline":
            module = name if name in sources else name.rpartition(".")[0]
            if module not in versions:
                versions[module], imports = _summarize_module(sources[module])
                is_registry = module.startswith("tractline.methods.") and module.endswith(".registry")
                pending += [path for path, keys in imports.items() if not (is_registry and keys) or selected & {*keys}]
        elif package not in sys.stdlib_module_names:
            versions[package] = get_library_version(package)
    return versions


@cache
def list_modules() -> dict[str, Path]:
    """Return the path of each Tractline module by its dotted name. Three packages lie outside the main directory."""
    paths = {}
    for package in ("tractline", "tractline.assets", "tractline.pipelines", "tractline.resources"):
        spec = find_spec(package)
        assert spec and spec.origin
        directory = Path(spec.origin).parent
        for path in directory.rglob("*.py"):
            name = ".".join([package, *path.relative_to(directory).with_suffix("").parts])
            paths[name.removesuffix(".__init__")] = path
    return paths


@cache
def get_library_version(package: str) -> str:
    return version(_DISTRIBUTIONS.get(package, package))


@cache
def _summarize_module(path: Path) -> ModuleSummary:
    """Return a module's summary, through an on-disk cache: parsing every module would triple `status`'s run time."""
    source = path.read_bytes()
    key = hashlib.sha256(source + Path(__file__).read_bytes()).hexdigest()[:32]
    cache_path = user_cache_path("tractline") / "modules" / f"{key}.json"
    with suppress(OSError, ValueError, TypeError):
        return ModuleSummary(*json.loads(cache_path.read_bytes()))
    summary = summarize_source(source)
    with suppress(OSError):
        write_atomically(cache_path, json.dumps(summary).encode())
    return summary


def summarize_source(source: bytes) -> ModuleSummary:
    tree = ast.parse(source)
    imported_names, keys_by_name = dict[str, str](), dict[str, list[str]]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if _is_executed(statement)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported_names |= {alias.name: alias.asname or alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported_names |= {f"{node.module}.{alias.name}": alias.asname or alias.name for alias in node.names}
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                for name in ast.walk(value):
                    if isinstance(key, ast.Constant) and isinstance(name, ast.Name):
                        keys_by_name.setdefault(name.id, []).append(str(key.value))
    imports = {dotted_name: keys_by_name.get(name, []) for dotted_name, name in imported_names.items()}
    return ModuleSummary(hash_json(ast.dump(tree)), imports)


def _is_executed(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return False
    return True
