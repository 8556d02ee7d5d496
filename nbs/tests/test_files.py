import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesfc as bf

RNG = np.random.default_rng(0)
SPECTRUM, AXIS = RNG.normal(size=12).round(4), 50 + 0.5 * np.arange(12)
DRAWS, AMP = RNG.normal(size=(30, 12)), RNG.random(30)


def everything(stored):
    return bf.simulate(stored, len(stored.rows))


@given(
    st.sampled_from(
        [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("  ", "."), (", ", "."), ("|", ".")]
    ),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", "\ufeff", "# run 7, night 2\n", "Spectrum of 2 May\n\n"]),
    st.sampled_from(["row", "column", "beside", "axis row", "axis last"]),
    st.booleans(),
)
def test_a_spectrum_reads_the_same_however_it_is_saved(tmp_path_factory, marks, newline, top, layout, header):
    separator, decimal = marks
    rows = {"row": [SPECTRUM], "column": SPECTRUM[:, None], "axis row": [AXIS, SPECTRUM]}
    rows |= {"beside": np.column_stack([AXIS, SPECTRUM]), "axis last": np.column_stack([SPECTRUM, AXIS])}
    lines = [separator.join(f"{value:.4f}".replace(".", decimal) for value in row) for row in rows[layout]]
    names = [separator.join(f"c{i}" for i in range(len(rows[layout][0])))] * header
    path = tmp_path_factory.mktemp("tables") / "seen.csv"
    path.write_bytes((top + newline.join(names + lines) + newline).encode())
    assert np.array_equal(bf.read_observations(path, (12,)), [SPECTRUM])


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "no rows of numbers"),
        ("a,b\n", "no rows of numbers"),
        ("1.5,2.5\n3.5,\n", "line 2.*empty"),
        ("1.5,x\n3.5,4.5\n", "line 1.*'x'"),
        ("1.5,2.5\n3.5,4.5,5.5\n", "line 2 has more values"),
        ("1.5,2.5\nnan,4.5\n", "line 2.*NaN"),
        ("x,2.5\n3.5,4.5\n", "line 1.*'x'"),
        ("1.5,2.5\n#DIV/0!,4.5\n5.5,6.5\n", "line 2.*DIV"),
        ("1,234;5,678\n", "decimals or thousands"),
        ("1.5,2.5\n".encode("utf-16").decode("latin-1"), "not UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, cause):
    (tmp_path / "t.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(ValueError, match=cause):
        bf.read_draws(tmp_path / "t.csv")


def test_units_and_remarks_are_not_data_and_column_order_must_agree(tmp_path):
    (tmp_path / "a.csv").write_text("My report,,,\namp,x,y,note\n-,K,K,-\n1.5,2.5,3.5,ok\n4.5,5.5,6.5,\n")
    data, params = everything(bf.read_draws(tmp_path / "a.csv", parameters=["amp"]))
    assert data.tolist() == [[2.5, 3.5], [5.5, 6.5]] and params["amp"].tolist() == [1.5, 4.5]
    (tmp_path / "b.csv").write_text("amp,y,x\n1.5,7.5,8.5\n")
    with pytest.raises(ValueError, match="different orders"):
        bf.read_draws(tmp_path / "*.csv", parameters=["amp"])


def test_a_descending_axis_is_not_guessed_at(tmp_path):
    np.savetxt(tmp_path / "t.txt", np.column_stack([AXIS, SPECTRUM])[::-1])
    with pytest.raises(ValueError, match="runs downwards"):
        bf.read_observations(tmp_path / "t.txt", (12,))


def write_hdf5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=DRAWS, **options)
        file["amp"] = AMP


TABLE = pd.DataFrame(DRAWS).rename(columns="c{}".format).assign(amp=AMP)
WRITERS = {
    "a.npz": lambda path: np.savez_compressed(path, spectra=DRAWS, amp=AMP),
    "a.h5": write_hdf5,
    "b.h5": lambda path: write_hdf5(path, compression="gzip"),
    "a.parquet": TABLE.to_parquet,
    "b.parquet": pd.DataFrame({"data": list(DRAWS), "amp": AMP}).to_parquet,
    "a.csv": TABLE.to_csv,
    "b.csv": lambda path: TABLE.to_csv(path, sep=";", decimal=",", index=False),
    "a.txt": lambda path: np.savetxt(path, TABLE, header=" ".join(TABLE)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_draws(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data, params = everything(bf.read_draws(tmp_path / name, parameters=["amp"]))
    assert np.array_equal(data, DRAWS) and np.array_equal(params["amp"], AMP)


@pytest.mark.parametrize("columns", [None, AXIS])
@pytest.mark.parametrize("index", [True, False])
def test_numeric_headers_and_row_numbers_are_not_data(tmp_path, columns, index):
    pd.DataFrame(DRAWS, columns=columns).to_csv(tmp_path / "t.csv", index=index)
    assert np.array_equal(everything(bf.read_draws(tmp_path / "t.csv")).data, DRAWS)


def test_many_files_are_mapped_and_joined(tmp_path):
    for job, rows in enumerate(np.split(DRAWS, 3)):
        np.save(tmp_path / f"job{job}.npy", rows)
    stored = bf.read_draws(tmp_path / "job*.npy")
    assert np.array_equal(everything(stored).data, DRAWS) and isinstance(stored.data.parts[0], np.memmap)
    for rows, cause in [(DRAWS[:10], "repeats the draws of"), (DRAWS[:, :3], "holds shape")]:
        np.save(tmp_path / "job3.npy", rows)
        with pytest.raises(ValueError, match=cause):
            bf.read_draws(tmp_path / "job*.npy")


def test_pickles_are_never_opened(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    np.savez(tmp_path / "a.npz", data=np.array([{}], object))
    (tmp_path / "a.pkl").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"[Oo]bject|not read"):
            bf.read_draws(path)
