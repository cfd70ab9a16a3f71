import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmwave.errors import InputError
from hmwave.tables import body, files, parse_table, read_table, to_number, write_table

CLEAN = "name,x,y\na,0.25,1200.5\nb,-3,4e-9\nc,7,12\n"
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def table(text, **options):
    return parse_table(text.splitlines(keepends=True), "t.csv", **options)


SAME_AS_CLEAN = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "commas in titles": "Site 1, north\nMay, 2015\n" + CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , "),
    "spaces": CLEAN.replace(",", "   "),
    "lined up by tabs": "name\tx\ty\na\t\t0.25\t1200.5\nb\t-3\t\t\t4e-9\nc\t7\t12\n",
    "markdown": "|name|x|y|\n|---|---|---|\n|a|0.25|1200.5|\n|b|-3|4e-9|\n|c|7|12|\n",
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "title": "Results of the spring runs\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "title over spaces": "Results of the 3 runs\n" + CLEAN.replace(",", " "),
    "units": CLEAN.replace("a,0", ",mm,m3/s\na,0"),
    "groups above": ",Measured,\n" + CLEAN,
    "details above": "Exported,2024-01-31\nUser,kim\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "note below": CLEAN + "Source: the spring survey\n",
    "warning within": CLEAN.replace("b,", "WARNING: step 2 was halved\nb,"),
    "warning with commas": CLEAN.replace("b,", "Warning: slow, halving, retrying\nb,"),
    "comments": "# made, by, hand, today\n" + CLEAN + "# end\n",
    "numpy header": "# " + CLEAN.replace(",", " "),
    "joined files": CLEAN.replace("c,", "name,x,y\nc,"),
    "write.csv": '"","name","x","y"\n"1","a",0.25,1200.5\n"2","b",-3,4e-9\n"3","c",7,12\n',
    "write.table": '"name" "x" "y"\n"1" "a" 0.25 1200.5\n"2" "b" -3 4e-9\n"3" "c" 7 12\n',
    "fortran": CLEAN.replace("1200.5", "1.2005D+03"),
    "typeset minus": CLEAN.replace("-3", "\N{MINUS SIGN}3"),
    "semicolons in notes": "name,x,y,note\na,0.25,1200.5,p;q\nb,-3,4e-9,r;s\nc,7,12,t;u\n",
    "line break in a note": 'name,x,y,note\na,0.25,1200.5,"p\n\n# q"\nb,-3,4e-9,\nc,7,12,\n',
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_an_untidy_table_reads_as_the_clean_one(form, tmp_path):
    (tmp_path / "t.csv").write_bytes(SAME_AS_CLEAN[form].encode())
    found = read_table(tmp_path / "t.csv")
    assert found.text("name") == ["a", "b", "c"]
    assert found.numbers("x").tolist() == [0.25, -3, 7]
    assert found.numbers("y").tolist() == [1200.5, 4e-9, 12]


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "null", "#N/A"])
def test_a_missing_cell_is_nan_and_keeps_its_row(cell):
    found = table(f"x,y\n{cell},1\n2,3\n")
    np.testing.assert_array_equal(found.numbers("x"), [np.nan, 2])
    assert found.numbers("y").tolist() == [1, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv: the table is empty"),
        ("1,2\n3,4\n", "t.csv:1: expected a header"),
        ("x,y\n1,2\n3\n", "t.csv:3: .* cut short"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "t.csv:3: .* decimal comma"),
        ("x,y\n1,0,5\n2,0,25\n", "t.csv:2: .* decimal comma"),
        ("x\n0,5\n1,25\n", "t.csv:2: .* decimal comma"),
        ('x,y\n1,2\n3,"4\n5,6\n', "t.csv:3: a quote is never closed"),
        ("x;y\n1,234;2\n", "t.csv:2: .* could be 1.234 or 1234"),
        ("x;y\n1.234;2,5\n", "t.csv:2: .* could be 1.234 or 1234"),
        ('x,y\n"1,234.5",2\n', "t.csv:2: .* thousands separators"),
        ('x,y\n"0,5",2\n', "t.csv:2: .* decimal comma"),
        ("x,y\nfailed,failed\n1,2\n", "t.csv:2: column 'x': 'failed' is not a number"),
        ("s,x\nb,1\n#c,2\n", "t.csv:3: '#c' could begin a row or a comment"),
        ("x y\n1 2\nLayer two follows\n3 4\n", "t.csv:3: .* interrupts the table; .* 'skip'"),
        ("x,y\n1,2\n#DIV/0!,3\n", "t.csv:3: column 'x': '#DIV/0!' is not a number"),
        ("x,y\n1,2\n1_000,3\n", "t.csv:3: .* not a number"),
        ("x,x\n1,2\n", "2 columns are named 'x'"),
        ("X,y\n1,2\n", "no column 'x'; there is 'X', but case"),
        ("a,b\n1,2\n", "no column 'x'; there are: a, b"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        table(text).numbers("x")


def test_a_fault_in_an_unused_column_does_not_matter():
    assert table("x,y,y,z\n1,2,3,oops\n").numbers("x").tolist() == [1]


def test_given_names_stand_in_for_a_header():
    assert table("1 2\n3 4\n", columns=["t", "v"]).numbers("v").tolist() == [2, 4]


def test_fortran_may_drop_the_exponent_letter():
    assert to_number("1.5-100") == 1.5e-100
    assert to_number("2015-100") is None


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named(encoding, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,caf\xe9\n", encoding=encoding)
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(tmp_path / "t.csv")


def test_absent_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "t.csv")
    with pytest.raises(InputError, match="cannot write"):
        write_table(tmp_path / "absent" / "t.csv", {"x": [1]})
    (tmp_path / "t.csv").write_text(CLEAN)
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="split it"):
        read_table(tmp_path / "t.csv")


def test_a_long_table_agrees_with_pandas_both_ways(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "t.csv"
    x = rng.normal(size=4500) * 10.0 ** rng.integers(-12, 15, 4500)
    x[::7] = np.nan
    write_table(path, {"id": np.arange(4500), "x": x})
    frame = pd.read_csv(path, converters={"x": lambda cell: float(cell or "nan")})
    np.testing.assert_array_equal(frame["x"], x)
    frame.to_csv(path)
    found = read_table(path)
    np.testing.assert_array_equal(found.numbers("x"), x)
    assert found.place(4499).endswith(":4501")


words = st.text(alphabet="ab ,;|\"'#=+-@<>/\t\n\xe9", max_size=6).map(str.strip)
names = words.filter(lambda word: word and word.isprintable())  # as the config requires


@quick
@given(name=names, rows=st.lists(st.tuples(words, st.floats()), max_size=4))
def test_what_is_written_reads_back_exactly(name, rows, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    texts, numbers = [row[0] for row in rows], np.array([row[1] for row in rows])
    write_table(path, {name: texts, "x": numbers, "id": np.arange(len(rows))})
    found = read_table(path)
    assert found.text(name) == texts
    np.testing.assert_array_equal(found.numbers("x"), numbers)


@quick
@given(st.text(alphabet='x1.,; \t"#|\n-', max_size=40))
def test_any_text_gives_a_table_or_a_message(text):
    try:
        found = table(text)
        lengths = {len(found.numbers(name)) for name in found.columns}
    except InputError as error:
        assert str(error).startswith("t.csv")
    else:
        assert lengths <= {len(found)}


def test_a_spreadsheet_would_run_nothing_that_is_written(capsys):
    columns = {"=a": ["@x", -1.5, True, None], "n": [1, math.nan, "-2", "+b"]}
    write_table(None, columns)
    assert capsys.readouterr().out == "'=a,n\n'@x,1\n-1.5,\ntrue,-2\n,'+b\n"
    write_table(None, columns, for_people=False)
    assert capsys.readouterr().out.startswith("=a,n\n@x,1\n")


def test_tables_and_readers_import_nothing_heavy():
    code = "import sys, hmwave.simulator.readers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "hmwave.tables" in loaded
    assert not {"pandas", "cftime", "scipy", "h5py", "netCDF4"} & set(loaded)


@pytest.mark.parametrize("row", ["a,n/a,n/a", "a,ND,ND", "a,,", "a,failed,failed"])
def test_a_first_row_with_no_numbers_is_not_taken_for_units(row):
    assert table(f"s,x,y\n{row}\nb,1,2\n").text("s") == ["a", "b"]
    assert len(table("NA,NA\n1,2\n", columns=["x", "y"])) == 2


def test_a_label_may_start_with_a_hash():
    assert table("s,x\nB,1\n#1,2\n# note,3\n").text("s") == ["B", "#1"]
    assert table("t,x\n1,1\n#2,2\n").numbers("x").tolist() == [1]


@pytest.mark.parametrize("delimiter", [",", ";", " "])
@pytest.mark.parametrize("seed", range(12))
def test_pandas_and_the_line_by_line_reading_agree_on_an_untidy_table(delimiter, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    lines = [f"s{n % 7},{n},{rng.normal()!r}" for n in range(400)]
    odd = ["", "# a,1,2", "s,n,x", "WARNING: at 5", "a,NA,1", "a,1,NaN", "a,1,1.5D+03", '"a b",1,2']
    odd += [",,", "a,,2", "#7,1,2", " a ,1,2", "a,1", "a,1,2,3", "a,1,oops", "Part two begins now"]
    for line in rng.choice(odd, 3):
        lines.insert(rng.integers(150, 400), str(line))
    text = "\n".join(["s,n,x", *lines]).replace(",", delimiter)

    def reading(short):
        monkeypatch.setattr(body, "SHORT", short)
        try:
            found = table(text)
            return (
                found.text("s"),
                found.text("n"),
                repr(found.numbers("x").tolist()),
                found.place(399),
            )
        except InputError as error:
            return str(error)

    assert reading(200) == reading(10**6)
