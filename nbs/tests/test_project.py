"""The rules of the package's layout, and the code in its prose."""

import ast
import json
import re
from pathlib import Path

import pytest

import bayesfc as bf
from bayesfc import studies
from bayesfc.models.priors import as_prior

NBS = Path(__file__).parents[1]


def chapters():
    """The number and the exported code of each module."""
    for path in sorted(NBS.glob("[0-9]*.ipynb")):
        sources = ["".join(cell["source"]) for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]]
        if name := re.search(r"^# ?\| default_exp (\S+)", "\n".join(sources), re.MULTILINE):
            code = "\n".join(source for source in sources if re.match(r"# ?\| export", source))
            yield f"bayesfc.{name[1]}".removesuffix(".__init__"), int(path.name[:2]), code


def test_chapters_import_only_from_earlier_ones():
    numbers = {module: number for module, number, _ in chapters()}
    assert len(numbers) == len(
        [path for path in Path(bf.__file__).parent.rglob("*.py") if path.stem != "_modidx"]
    )
    for module, number, code in chapters():
        nodes = list(ast.walk(ast.parse(code)))
        imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        for name in imported:
            assert numbers.get(name, -1) < number, f"{module} imports {name}"
            assert "cm21" in module or "cm21" not in name, f"{module} imports an application"
            assert module == "bayesfc.parallel" or name not in ("tensorflow", "keras"), (
                f"{module} imports {name}"
            )


@pytest.mark.parametrize("page", ["../README.md", "index.qmd", "simulator.qmd"])
def test_the_code_in_the_prose_runs(page):
    (code,) = re.findall(r"```python\n(.*?)```", (NBS / page).read_text(encoding="utf-8"), re.DOTALL)
    printed = []
    exec(code, {"print": lambda *values, **_: printed.append(values[0])})
    assert printed[0].passed


def test_the_references_are_complete():
    api, keys = ((NBS / page).read_text(encoding="utf-8") for page in ("api.ipynb", "study-files.qmd"))
    assert [name for name in bf.__all__ if f"show_doc(bf.{name}" not in api] == []
    sections = [section for section in studies.Section.__subclasses__() if section is not studies.Study]
    assert [key for section in sections for key in section.model_fields if f".{key}`" not in keys] == []
    priors = studies.tomllib.loads(re.search(r"```toml\n(.*?)```", keys, re.DOTALL)[1])["priors"]
    assert len({type(as_prior(spec)) for spec in priors.values()}) == 5
