"""The rules of the package's layout, and the code in its prose."""

import json
import re
import tomllib
from pathlib import Path

import pytest

import bayesfc as bf
from bayesfc.models.priors import as_prior
from bayesfc.studies import settings

NBS = Path(__file__).parents[1]


def sources(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [("".join(cell["source"]), cell["cell_type"]) for cell in cells]


@pytest.mark.parametrize("path", sorted(NBS.glob("0_tutorial/*.ipynb")), ids=lambda path: path.stem)
def test_the_tutorial_uses_only_public_names_and_ends_with_tested_exercises(path):
    code = [source for source, kind in sources(path) if kind == "code"]
    assert not re.search(r"\| *export|(from|import) bayesfc\.", "\n".join(code))
    assert set(re.findall(r"\bbf\.(\w+)", "\n".join(code))) <= set(bf.__all__)
    solutions = [source for source in code if "code-fold: true" in source]
    assert 2 <= len(solutions) <= 3 and all("assert" in s and "| slow" not in s for s in solutions)


def test_the_book_lists_every_chapter():
    listed = re.findall(r"\d_\w+/\w+\.ipynb", (NBS.parent / "_quarto.yml").read_text(encoding="utf-8"))
    assert listed == sorted(path.relative_to(NBS).as_posix() for path in NBS.glob("[0-9]_*/*.ipynb"))


@pytest.mark.parametrize("page", ["../README.md", "index.qmd", "simulator.qmd"])
def test_the_code_in_the_prose_runs(page):
    (code,) = re.findall(r"```python\n(.*?)```", (NBS / page).read_text(encoding="utf-8"), re.DOTALL)
    printed = []
    exec(code, {"print": lambda *values, **_: printed.append(values[0])})
    assert printed[0].verdict == "passed"


def test_the_references_are_complete():
    api, keys = ((NBS / page).read_text(encoding="utf-8") for page in ("api.ipynb", "study-files.qmd"))
    assert [name for name in bf.__all__ if f"show_doc(bf.{name}" not in api] == []
    sections = [section for section in settings.Section.__subclasses__() if section is not settings.Settings]
    assert [key for section in sections for key in section.model_fields if f".{key}`" not in keys] == []
    priors = tomllib.loads(re.search(r"```toml\n(.*?)```", keys, re.DOTALL)[1])["priors"]
    assert len({type(as_prior(spec)) for spec in priors.values()}) == 5
