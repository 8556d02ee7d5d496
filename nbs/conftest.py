"""Runs each chapter as a test, against the exported package rather than the chapter's own copy of it."""

import ast
import importlib
import json
import os
import re

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Files and tests that CI repeats at the lowest supported versions, besides those marked `lowest`.
LOWEST = {
    "test_arrays.py",
    "test_chains.py",
    "test_files.py",
    "test_forecasts.py",
    "test_priors_and_models.py",
    "test_simulation.py",
    "test_a_body_learns_what_the_densities_miss_and_is_saved[lpop]",
    "test_a_run_writes_the_right_answer_and_every_output",
    "test_a_study_of_stored_draws",
    "test_evaluate",
    "test_files_of_every_format_still_open",
    "test_the_default_is_right_through_the_thresholds_and_knows_its_error",
    "test_the_emulators_range_includes_table_1_and_nothing_far_beyond",
}


def pytest_itemcollected(item):
    if LOWEST & {item.path.name, item.name, item.name.partition("[")[0]}:
        item.add_marker("lowest")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the full-size cells and tests")


def pytest_collect_file(parent, file_path):
    if re.fullmatch(r"\d+_.*\.ipynb", file_path.name):
        return Notebook.from_parent(parent, path=file_path)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--full"):
        pytest.skip("a full-size run: pass --full")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Missing outside data is a skip, unless BAYESFC_REQUIRE_DATA makes it a failure."""
    report = yield
    missing = call.excinfo and call.excinfo.typename == "DataUnavailable"
    if missing and not os.environ.get("BAYESFC_REQUIRE_DATA"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), 1, f"outside data: {str(call.excinfo.value).splitlines()[0]}")
    return report


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


class Notebook(pytest.File):
    def collect(self):
        yield Chapter.from_parent(self, name="cells")


class Chapter(pytest.Item):
    def runtest(self):
        cells = json.loads(self.path.read_text(encoding="utf-8"))["cells"]
        namespace = {"__name__": "__main__"}
        for number, cell in enumerate(cells):
            source = "".join(cell["source"])
            directives = dict(re.findall(r"^# ?\| *(\w+) *(.*)$", source, re.MULTILINE))
            if cell["cell_type"] != "code" or directives.keys() & {"exports", "exporti"}:
                continue
            if "default_exp" in directives:
                name = f"bayesfc.{directives['default_exp']}".removesuffix(".__init__")
                namespace = {**vars(importlib.import_module(name)), **namespace}
            if "slow" not in directives or self.config.getoption("--full"):
                run_cell(source, f"{self.path.name}, cell {number}", namespace)

    def teardown(self):
        plt.close("all")

    def repr_failure(self, excinfo):
        entries = excinfo.traceback.filter(lambda entry: "site-packages" not in str(entry.path))
        places = [f"{entry.path}, line {entry.lineno + 1}" for entry in entries]
        return "\n".join([*places, excinfo.exconly()])

    def reportinfo(self):
        return self.path, 0, self.path.name


def run_cell(source, name, namespace):
    """Run a cell, and display its last value and draw its figures as Jupyter would."""
    tree = ast.parse(source)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, name, "exec"), namespace)
    if last:
        value = eval(compile(ast.Expression(last.value), name, "eval"), namespace)
        getattr(value, "_repr_html_", value.__repr__)()
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")
