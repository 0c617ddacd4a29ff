"""Which package may import which."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "streams" / "cuecard"
# Each layer may import those before it.
LAYERS = ["_log", "_memory", "_sessions", "_calls", "_partition", "_worker"]
BASE = {"_core", "_config", "_telemetry"}
WORKER = BASE | set(LAYERS)
OWN = {
    "_core": set(),
    "_search": set(),
    "_telemetry": {"_core"},
    "_config": {"_core", "models"},
    "_log": {"_core", "_telemetry"},
    "_recall": {"_core", "_search"},
    "_platforms": {"_core"},
    "_memory": BASE | {"_log", "_recall", "_search"},
    "_sessions": BASE | {*LAYERS[:2], "_search", "models"},
    "_calls": BASE | set(LAYERS[:3]),
    "_partition": BASE | set(LAYERS[:3]),
    "_worker": WORKER | {"_platforms", "_search", "tools"},
    "_embedded": WORKER,
    "_http": WORKER | {"_platforms", "prompt", "tools"},
    "pipeline": WORKER | {"_http"},
    "_server": WORKER | {"_embedded", "pipeline", "_http"},
    "_backup": WORKER | {"_embedded", "pipeline"},
    "_cli": BASE | {"_backup", "_embedded", "pipeline", "_search", "_server", "client"},
    "models": {"_core"},
    "prompt": set(),
    "tools": set(),
    "client": {"_core", "prompt", "tools"},
    "adapters": {"_core", "client", "prompt", "tools"},
    "__init__": {"client"},
    "__main__": {"_cli"},
}
# Libraries that are kept behind one door.
CONFINED = {
    "faust": {"pipeline"},
    "aiokafka": {"pipeline", "_backup", "client", "_cli"},
    "mode": {"pipeline"},
    "faiss": {"_search"},
    "onnxruntime": {"_search"},
    "sqlite3": {"_backup", "_log", "_embedded", "pipeline"},
    "fastapi": {"_http"},
    "starlette": {"_http"},
    "prometheus_client": {"_telemetry", "_http"},
}
IMPURE = {
    "asyncio",
    "io",
    "logging",
    "os",
    "pathlib",
    "random",
    "secrets",
    "socket",
    "threading",
    "time",
    "uuid",
}
FILES = sorted(SOURCE.rglob("*.py"))


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def files_of(package):
    return [file for file in FILES if file.relative_to(SOURCE).parts[0].removesuffix(".py") == package]


def test_every_package_has_a_rule():
    assert sum(len(files_of(package)) for package in OWN) == len(FILES)


@pytest.mark.parametrize("package", OWN)
def test_a_package_imports_only_what_it_may(package):
    for file in files_of(package):
        for top, *rest in imports(file):
            if top == "cuecard" and rest and rest[0] in OWN:
                assert rest[0] in OWN[package] | {package}, f"{file} imports cuecard.{rest[0]}"
            assert package in CONFINED.get(top, {package}), f"{file} imports {top}"


def test_the_core_does_no_io_and_reads_no_clock():
    allowed = (sys.stdlib_module_names - IMPURE) | {"cuecard", "pydantic", "msgspec", "stdnum"}
    also = {"_core": set(), "_recall": {"numpy", "propcache"}, "_platforms": {"phonenumbers"}}
    for package, libraries in also.items():
        for file in files_of(package):
            assert {top for top, *_ in imports(file)} <= allowed | libraries, file
            assert "datetime.now" not in file.read_text("utf-8"), file


def test_an_agent_does_not_compile_the_servers_rules():
    """They take longer to load than the rest of the client."""
    code = "import sys, cuecard.client, cuecard.adapters._prompt_context; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    rules = tuple(f"cuecard._core.{name}" for name in ("forgetting", "secrets", "speech"))
    assert "cuecard.client._collections" in loaded
    assert [name for name in loaded if name.startswith(rules)] == []


def import_graph(files):
    """Every import counts, also inside a function or under TYPE_CHECKING."""
    names = {".".join(("cuecard", *f.relative_to(SOURCE).with_suffix("").parts)): f for f in files}
    modules = {name.removesuffix(".__init__"): file for name, file in names.items()}

    def module_of(parts):
        return next(
            (name for n in range(len(parts), 0, -1) if (name := ".".join(parts[:n])) in modules), None
        )

    return {name: set(map(module_of, imports(file))) - {None} for name, file in modules.items()}


def test_no_module_imports_itself_by_any_path():
    graph = import_graph(FILES)
    TopologicalSorter(graph).prepare()
    graph["cuecard._core.events"].add("cuecard.pipeline")
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()
