"""Does validation pass only the networks whose forecasts are right?"""

import sys

from common import HERE, main, write_table

import bayesfc as bf
from bayesfc.validation.suite import PROBLEMS

sys.path.append(str(HERE.parent / "tests"))
from hard_problems import HARD

THREE = bf.sigma(3)


def rows_for(problems, sizes, with_exact=False):
    for name, make in problems.items():
        problem = make()
        models, data = (problem.m0, problem.m1), bf.simulate(problem.m1, 4000, seed=100).data
        row = {"problem": name.replace("_", " "), "true chance": f"{THREE(problem.exact(data)).mean():.1%}"}
        if with_exact:
            row["exact ln K"] = bf.validate(problem.exact, *models, n=20_000).verdict
        for n in sizes:
            net = bf.train(*models, n=n, structure="flat")
            verdict = bf.validate(net, *models, n=n).verdict
            row[f"{n:,} draws" if n else "defaults"] = (
                f"{THREE(net(data, check=False)).mean():.1%}, {verdict}"
            )
        print(row, flush=True)
        yield row


def hard():
    write_table("verdicts_hard", list(rows_for(HARD, [20_000, None])))


def suite():
    write_table("verdicts_suite", list(rows_for(PROBLEMS, [20_000, None], with_exact=True)))


if __name__ == "__main__":
    main(hard, suite)
