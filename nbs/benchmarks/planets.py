"""The EPRV3 Evidence Challenge: the reference and nested sampling, beside the published Bayes ratios."""

import ast
import json
import signal
import time

from common import HERE, main, write_table

import bayesfc as bf

SEEDS, NESTED_SECONDS = range(3), 180


def from_chapter(*names):
    """The tutorial's own functions and constants, without running its examples."""
    cells = json.loads((HERE.parent / "0_tutorial/09_planets.ipynb").read_text(encoding="utf-8"))["cells"]
    tree = ast.parse("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
    tree.body = [
        node
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef)
        or (isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in names)
    ]
    exec(compile(tree, "09_planets", "exec"), namespace := {"__name__": __name__})
    return [namespace[name] for name in names]


survey, star, PUBLISHED = from_chapter("survey", "star", "PUBLISHED")


def out_of_time(*_):
    raise TimeoutError


def attempt(method, number, planets, seed, seconds=0):
    """One row. The CPU time includes making the models and the estimator, and ends at `seconds`, if given."""
    (times, observed, errors), start = survey(number), time.process_time()
    signal.signal(signal.SIGPROF, out_of_time)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        models = star(times, errors, planets - 1), star(times, errors, planets)
        value, error, _ = method(*models, seed=seed).estimate(observed)
        answer = f"{value[0]:.2f} ± {error[0]:.2f}"
    except ValueError as refusal:
        print(refusal)
        answer = "refused"
    except TimeoutError:
        answer = "not finished"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return {
        "set": number,
        "method": f"`bf.{method.__name__}`",
        "seed": seed,
        "ln K": answer,
        "published": "{} ({} to {})".format(*PUBLISHED[planets][number]),
        "CPU s": time.process_time() - start,
    }


def one_planet():
    rows = []
    for number in PUBLISHED[1]:
        rows += [attempt(bf.reference, number, 1, seed) for seed in SEEDS]
        rows.append(attempt(bf.nested, number, 1, 0, NESTED_SECONDS))
    write_table("one_planet", rows)


def two_planets():
    write_table("two_planets", [attempt(bf.reference, number, 2, 0) for number in PUBLISHED[2]])


if __name__ == "__main__":
    main(one_planet, two_planets)
