import gzip
import io
import re
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesfc as bf
from bayesfc.studies.cli import main
from bayesfc.studies.settings import DrawFiles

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
        ("nu,T\n50,ca. 0.3\n51,0.4\n", "line 2.*'ca. 0.3'"),
        ("50,x\n51,0.4\n52,0.1\n", "line 1.*'x'"),
        ("T\nca. 0.3\n0.4\n0.1\n", "line 2.*'ca. 0.3'"),
        ("1,234;5,678\n", "decimals or thousands"),
        ("1.5,2.5\n".encode("utf-16").decode("latin-1"), "not UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, cause):
    (tmp_path / "t.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(ValueError, match=cause):
        bf.read_draws(tmp_path / "t.csv")


def test_units_are_not_data_and_remarks_must_be_set_aside(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "My report,,,\namp,x,y,note\n-,K,K,-\n1.5,2.5,3.5,ok\n4.5,5.5,6.5,\n"
    )
    with pytest.raises(ValueError, match=r"hold words.*ignore=\['note'\]"):
        bf.read_draws(path, parameters=["amp"])
    data, params = everything(bf.read_draws(path, parameters=["amp"], ignore=["note"]))
    assert data.tolist() == [[2.5, 3.5], [5.5, 6.5]] and params["amp"].tolist() == [1.5, 4.5]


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


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def draws_in(path, **options):
    return everything(bf.read_draws(path, **options)).data


def plain(rows):
    return pd.DataFrame(rows).to_csv(header=False, index=False)


NAMED, COUNTS = TABLE.drop(columns="amp"), RNG.poisson(3, DRAWS.shape)
INDEXES = {
    "gaps": np.delete(np.arange(31), 7),
    "shuffled": RNG.permutation(30),
    "sampled": RNG.choice(10**6, 30, replace=False),
    "repeated": np.tile(np.arange(10), 3),
    "words": [f"run{i}" for i in range(30)],
    "two": pd.MultiIndex.from_product([range(3), range(10)]),
}


@pytest.mark.parametrize("labels", INDEXES)
@pytest.mark.parametrize("values", [DRAWS, COUNTS], ids=["floats", "counts"])
@pytest.mark.parametrize("columns", [None, NAMED.columns], ids=["numbered", "named"])
def test_an_index_that_the_file_marks_is_not_data(tmp_path, labels, values, columns):
    table = pd.DataFrame(values, INDEXES[labels], columns)
    table.to_csv(tmp_path / "t.csv")
    table.rename(columns=str).rename_axis(["a", "b"][: table.index.nlevels]).to_parquet(
        tmp_path / "t.parquet"
    )
    for path in tmp_path.iterdir():
        assert np.array_equal(draws_in(path), values) and np.array_equal(
            bf.read_observations(path, (12,)), values
        )
        assert bf.read_draws(path).channels == (() if columns is None else tuple(columns))


@pytest.mark.parametrize("labels", ["gaps", "shuffled", "sampled", "repeated", "words"])
@pytest.mark.parametrize("values", [DRAWS, COUNTS], ids=["floats", "counts"])
@pytest.mark.parametrize("name", ["id", "which", None])
def test_an_unmarked_index_is_asked_about(saved, labels, values, name):
    table = pd.DataFrame(values, pd.Index(INDEXES[labels], name=name), NAMED.columns)
    path = saved(table.to_csv(header=bool(name)))
    with pytest.raises(ValueError, match=r"index=True|hold words"):
        bf.read_draws(path)
    assert np.array_equal(draws_in(path, index=True), values)
    assert np.array_equal(bf.read_observations(path, (12,)), values)  # the shape leaves one reading
    assert labels == "words" or draws_in(path, index=False).shape == (30, 13)


def test_labels_in_other_places(saved):
    path = saved(
        NAMED.set_axis(INDEXES["two"].set_names(["run", "step"])).assign(seed=INDEXES["sampled"]).to_csv()
    )
    with pytest.raises(ValueError, match=r"ignore=\['step', 'seed'\]"):
        bf.read_draws(path, index=True)
    assert np.array_equal(draws_in(path, ignore=["run", "step", "seed"]), DRAWS)
    assert np.array_equal(draws_in(saved(plain(np.c_[1:31, DRAWS]))), DRAWS)
    with pytest.raises(ValueError, match="must be True, False or None"):
        bf.read_draws(path, header=0)


@pytest.mark.parametrize("labels", ["gaps", "shuffled", "words"])
@pytest.mark.parametrize("separator", " ,\t")
def test_r_leaves_out_a_name(saved, labels, separator):
    path = saved(TABLE.set_axis(INDEXES[labels]).to_csv(sep=separator, index_label=False, quoting=2))
    data, params = everything(bf.read_draws(path, parameters=["amp"]))
    assert np.array_equal(data, DRAWS) and np.array_equal(params["amp"], AMP)


def test_a_title_one_word_short_is_not_a_header(saved):
    assert np.array_equal(draws_in(saved("My draws\n" + plain(DRAWS[:, :3]).replace(",", " "))), DRAWS[:, :3])


@pytest.mark.parametrize(
    "top, rest",
    [
        (np.arange(12), COUNTS),
        (np.arange(1, 13), COUNTS),
        (np.arange(1, 13), DRAWS),
        (np.linspace(0, 1, 12), DRAWS),
        ([30.5, 44.1, 70.4], DRAWS[:, :3]),
        ([0.1, 0.15, 0.4, 0.45, 0.9, 1.7, 1.8], DRAWS[:, :7]),
        ([217, 100, 143], DRAWS[:, :3]),
        ([0], DRAWS[:, :1]),
    ],
)
def test_a_first_row_that_may_be_labels_is_asked_about(saved, top, rest):
    path = saved(plain([top]) + plain(rest))
    for read in (draws_in, lambda path, **options: bf.read_observations(path, (len(top),), **options)):
        with pytest.raises(ValueError, match="line 1 may be a header or data"):
            read(path)
        assert np.array_equal(read(path, header=True), rest)
        assert np.array_equal(read(path, header=False), [top, *rest])


def test_pandas_numbered_header(saved):
    path = saved(pd.DataFrame(DRAWS[:3, :2]).to_csv(index=False))
    assert np.array_equal(bf.read_observations(path, (2,)), DRAWS[:3, :2])
    stored = bf.read_draws(
        saved(pd.DataFrame(DRAWS).assign(amp=AMP).to_csv(index=False)), parameters=["0", "amp"]
    )
    assert np.array_equal(everything(stored).data, DRAWS[:, 1:]) and stored.channels == ()
    for text in (pd.Series(COUNTS[0]).to_csv(index=False), pd.Series(COUNTS[0]).to_csv()):
        assert np.array_equal(bf.read_observations(saved(text), (12,)), COUNTS[:1])
    assert bf.read_observations(saved("0\n1.5\n2.5\n"), (3,)).tolist() == [[0, 1.5, 2.5]]


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 14),
    st.integers(1, 9),
    st.sampled_from([0, 0.3, 3, 1000]),
    st.booleans(),
)
def test_a_table_of_data_is_read_whole_or_refused(tmp_path_factory, seed, rows, columns, rate, named):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("whole") / "t.csv"
    values = rng.poisson(rate, (rows, columns)) if rate else rng.normal(size=(rows, columns))
    pd.DataFrame(values).add_prefix("c").to_csv(path, header=named, index=False)
    try:
        data = draws_in(path)
    except ValueError as refusal:
        assert re.search("(header|index)=False", str(refusal))
        data = draws_in(path, header=named, index=False)
    assert np.array_equal(data, values)


@pytest.mark.parametrize(
    "text, values",
    [
        ("a,hit\n1.5,yes\n2.5,No\n", [[1.5, 1], [2.5, 0]]),
        ("True,False\nFalse,False\n", [[1, 0], [0, 0]]),
        ("1.5D+00 2.5d-1\n-0.3D1 4.5\n", [[1.5, 0.25], [-3, 4.5]]),
        ("gain,1.5\nx,y\n1.5,2.5 # fine\n", [[1.5, 2.5]]),
        ("x, y\n50, 2.5\n50, 1.5\n", [[50, 2.5], [50, 1.5]]),
        ("Na,K\n1,2\n7,2\n", [[1, 2], [7, 2]]),
    ],
)
def test_other_spellings(saved, text, values):
    assert draws_in(saved(text)).tolist() == values


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "GZ"])
def test_compressed_text(tmp_path, suffix):
    NAMED.to_csv(path := tmp_path / f"t.csv.{suffix}")
    assert np.array_equal(draws_in(path), DRAWS)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="cannot be read"):
        bf.read_draws(path)


def test_files_are_matched_by_their_channels_names(saved, tmp_path):
    saved(NAMED[:15].to_csv(index=False), "a.csv")
    saved(NAMED.iloc[15:, ::-1].to_csv(index=False), "b.csv")
    stored = bf.read_draws(tmp_path / "*.csv")
    assert np.array_equal(everything(stored).data, DRAWS) and stored.channels == tuple(NAMED)
    saved(NAMED[15:].rename(columns={"c3": "d3"}).to_csv(index=False), "b.csv")
    with pytest.raises(ValueError, match=r"lacks \['c3'\], and has \['d3'\]"):
        bf.read_draws(tmp_path / "*.csv")
    assert bf.read_draws(saved(plain(DRAWS))).channels == ()


def test_observations_are_matched_by_name(saved):
    def read(text, channels="ugri", **options):
        return bf.read_observations(saved(text), (4,), channels=list(channels), **options).tolist()

    for text in [
        "id,i,g,z,u,r\n7,4.5,2,9,1,3\n",
        "band,flux\nr,3\ni,4.5\nz,9\ng,2\nu,1\n",
        ",0\ni,4.5\nr,3\ng,2\nu,1\n",
        "1,2,3,4.5\n",
    ]:
        assert read(text) == [[1, 2, 3, 4.5]]
    assert read("band,T,error\nr,3,1\ni,4.5,1\ng,2,1\nu,1,1\n", key="T") == [[1, 2, 3, 4.5]]
    assert read("70,30,44,100\n3,1,2,4.5\n", ["30", "44", "70", "100"]) == [[1, 2, 3, 4.5]]
    for text in ["u,g,r,z\n1,2,3,4\n", "band,flux\nu,1\ng,2\nr,3\nz,4\n"]:
        with pytest.raises(ValueError, match=r"lacks \['i'\], and has \['z'\]"):
            read(text)


@pytest.mark.parametrize(
    "text, key",
    [
        (plain([SPECTRUM, np.full(12, 0.1)]), "line 1"),
        (plain([SPECTRUM, AXIS]), "line 1"),
        (plain([SPECTRUM, AMP[:12]]), "line 1"),
        (plain([AXIS, SPECTRUM, AMP[:12]]), "line 2"),
        (pd.DataFrame([SPECTRUM, AMP[:12]], ["T", "error"], AXIS).to_csv(), "T"),
        (plain(np.c_[SPECTRUM, AMP[:12]]), "column 1"),
    ],
)
def test_errors_are_not_a_data_set(saved, text, key):
    with pytest.raises(ValueError, match=r"key=|header="):
        bf.read_observations(saved(text), (12,))
    assert np.array_equal(bf.read_observations(saved(text), (12,), key), [SPECTRUM])


def test_an_uneven_axis_is_told_from_a_rising_spectrum(saved):
    rising, positive = np.cumsum(AMP[:12]), AMP[12:24]
    with pytest.raises(ValueError, match="key="):
        bf.read_observations(saved(plain(np.c_[rising, positive])), (12,))
    for top, spectrum, index in [("", SPECTRUM, None), ("nu,T\n", positive, None), ("", positive, True)]:
        path = saved(top + plain(np.c_[rising, spectrum]))
        assert np.array_equal(bf.read_observations(path, (12,), index=index), [spectrum])


@pytest.mark.parametrize("kind", ["external", "soft", "virtual", "chunked", "big-endian", "broken"])
def test_hdf5_links_and_layouts(tmp_path, monkeypatch, kind):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for name, values in [
        (tmp_path / "a.h5", DRAWS),
        ("a.h5", -DRAWS),
    ]:  # the second is another file of that name
        with h5py.File(name, "w", userblock_size=512) as file:
            file["noisy"] = values
    with h5py.File(path := tmp_path / "b.h5", "w") as file:
        file["clean"], file["run/loop"] = 0 * DRAWS, h5py.SoftLink("/")
        file.create_dataset("run/chunked", data=DRAWS, chunks=(7, 5))
        file["run/big-endian"], file["run/soft"] = DRAWS.astype(">f8"), DRAWS
        file["run/external"], file["run/broken"] = (
            h5py.ExternalLink(name, "noisy") for name in ("a.h5", "gone.h5")
        )
        layout = h5py.VirtualLayout(DRAWS.shape, float)
        layout[:] = h5py.VirtualSource("a.h5", "noisy", DRAWS.shape)
        file.create_virtual_dataset("run/virtual", layout)
        file["data"] = h5py.SoftLink(f"/run/{kind}")
    if kind != "broken":
        assert np.array_equal(draws_in(path), DRAWS) and np.array_equal(
            bf.read_observations(path, (12,)), DRAWS
        )
    if kind in ("broken", "virtual"):
        for name in (tmp_path / "a.h5", tmp_path / "here" / "a.h5"):
            name.unlink()
        with pytest.raises(ValueError, match=r"leads to no array|a\.h5"):
            bf.read_draws(path)


def test_arrays_with_named_fields_are_tables(tmp_path):
    records = TABLE.to_records(index=False, column_dtypes=">f8")
    np.save(tmp_path / "t.npy", records)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["table"] = records
    for path in tmp_path.iterdir():
        stored = bf.read_draws(path, parameters=["amp"])
        assert np.array_equal(everything(stored).data, DRAWS) and stored.channels == tuple(NAMED)


def test_arrays_that_are_not_guessed_at(tmp_path):
    np.savez(tmp_path / "pair.npz", theta=DRAWS[:, :2], x=DRAWS)
    np.save(tmp_path / "complex.npy", DRAWS * 1j)
    for name, cause in [("pair.npz", "key="), ("complex.npy", "complex")]:
        for read in (bf.read_draws, lambda path: bf.read_observations(path, (12,))):
            with pytest.raises(ValueError, match=cause):
                read(tmp_path / name)


def write_unfilled(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (10**5, 20), float, chunks=True)


BOMBS = {
    "a.parquet": lambda path: pd.DataFrame({"x": np.zeros(2 * 10**6)}).to_parquet(path),
    "b.parquet": lambda path: pd.DataFrame({"x": [np.zeros(10**5)] * 20}).to_parquet(path),
    "c.parquet": lambda path: pd.DataFrame({"x": 0.5, "note": ["a" * 10**4] * 2000}).to_parquet(path),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(b"0,0\n" * 10**6)),
    "a.npz": lambda path: np.savez_compressed(path, data=np.zeros((10**5, 20))),
    "a.h5": write_unfilled,
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_is_judged_by_what_it_holds(tmp_path, monkeypatch, name):
    BOMBS[name](path := tmp_path / name)
    monkeypatch.setenv("BAYESFC_MEMORY_GB", "0.01")
    assert path.stat().st_size < 10**5
    with pytest.raises(ValueError, match=r"limit of 0\.01 GB"):
        bf.read_draws(path)


def test_a_remedy_is_given_as_it_is_typed(saved, monkeypatch, capsys):
    paths = [saved("1,2,3,4\n5,1,0,3\n2,2,7,1\n")]
    with pytest.raises(ValueError, match=r"draws\.header = true or draws\.header = false"):
        DrawFiles(m0="", m1="").read(paths, paths)
    assert [len(m.rows) for m in DrawFiles(m0="", m1="", header=True).read(paths, paths)] == [2, 2]
    network = SimpleNamespace(shape=(4,), channels=tuple("ugri"), note="")
    network.estimate = lambda data, check: (data[:, 0], data[:, 1], None)
    monkeypatch.setattr("bayesfc.studies.folders.load_study_network", lambda folder: network)
    command = ["evaluate", "results", str(paths[0]), "--csv"]
    assert main(command) == 2 and "--header or --no-header" in capsys.readouterr().err
    for text, options, log_k in [(None, ["--no-header"], [1, 5, 2]), ("i,r,g,u\n1,2,3,4\n", [], [4])]:
        assert (not text or saved(text)) and main(command + options) == 0
        assert pd.read_csv(io.StringIO(capsys.readouterr().out))["log_k"].tolist() == log_k


def test_very_long_lines(saved):
    wide = np.random.default_rng(1).normal(size=(3, 8000))
    assert np.array_equal(draws_in(saved(plain(wide))), wide)
