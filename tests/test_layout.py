import ast

from tests.oracles import ROOT

LAYERS = [
    {"__main__", "__init__"},
    {"cli"},
    {"plots", "sklearn", "checking"},
    {"api", "scaler"},
    {"pipeline"},
    {"results"},
    {"run"},
    {"data"},
    {"runtime"},
    {"losses"},
    {"gradcheck"},
    {"core"},
    {"errors"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "jaxreg" and name[1:])


def test_imports_point_down_only():
    for path in (ROOT / "jaxreg").rglob("*.py"):
        part = path.relative_to(ROOT / "jaxreg").parts[0].removesuffix(".py")
        for other in set(imported_parts(path)) & DEPTH.keys() - {part}:
            assert part not in ("core", "gradcheck"), f"{path} must stand alone"
            assert DEPTH[other] > DEPTH[part], f"{path} imports {other}"
