"""Made-up output in the layouts that real models write."""

import tracemalloc

import numpy as np
import pytest
from reader_support import read, read_text

from hmwave.simulator.readers import Reading, read_outputs
from hmwave.simulator.readers.sources import logs
from hmwave.tables import text as texts

SWAT = """\
1
    SWAT Jan 9 2021    VER 2012/Rev 683

    General Input/Output section (file.cio):
    3/4/2021 12:00:00 AM interface

       RCH      GIS   MON     AREAkm2  FLOW_INcms FLOW_OUTcms SOLPST_INmgSOLPST_OUTmg     TOT Nkg
REACH    1        0     1  0.5000E+02  0.1100E+02  0.1200E+02  0.1300E+02  0.1400E+02  0.1500E+02
REACH   12        0     1  0.9000E+02  0.2100E+02  0.2200E+02  0.2300E+02  0.2400E+02  0.2500E+02
"""
SWAT_HRU = """\
LULC  HRU       GIS  SUB  MGT  MON   AREAkm2  PRECIPmm      ETmm
AGRL    1 000010001    1    0    1.17850E+00    10.100     1.250
FRST    2 000010002    1    0   12.33000E+01    20.200     2.500
"""
SWAT_PLUS = """\
 valley                    SWAT+ 2024-03-01        MODULAR Rev 2024.61.0
  jday   mon   day    yr    unit  gis_id  name                  precip     flo_out   null     cn
                                                                    mm       m^3/s           ---
    31     1    31  2015       1       1  cha01           10.500  0.1200E+02      0.000   70.1
    32     2     1  2015       1       1  cha01            0.000  0.3400E+02      0.000   70.2
"""
DSSAT = """\
*SUMMARY : DEMO0101MZ TWO DENSITIES    Model Ver. 4.8.2.000    JAN 05, 2024; 10:00:00

!IDENTIFIERS......... TREATMENT................ DATES..  YIELD.......
@   RUNNO   TRNO R# CR TNAM..................... FNAM....    PDAT    HWAM    H#UM
        1      1  1 MZ RAINFED                   DEMO0001 2005057    2293     -99
        2      2  1 MZ IRRIGATED 120 KG N        DEMO0001 2005058   11854    12.5
"""
DSSAT_RUN = """\
*RUN   {0}        : TREATMENT {0}        MZCER048 DEMO0101    {0}
 MODEL          : MZCER048 - Maize
 EXPERIMENT     : DEMO0101 MZ TWO DENSITIES

@YEAR DOY   DAS   LAID   CWAD
 2005 057     1  0.000      0
 2005 058     2  0.{0}00     {0}0

"""
DSSAT_GROWTH = "*GROWTH ASPECTS OUTPUT FILE\n\n" + DSSAT_RUN.format(1) + DSSAT_RUN.format(2)
HYDRUS = """\
 ******* Program HYDRUS
 ******* a column of loam
 Date:   4. 1.2024    Time:  10: 7:59
 Units: L = cm   , T = days , M = mmol

       Time          vTop         vBot     sum(vBot) TLevel Cum(WTrans)
        [T]         [L/T]        [L/T]        [L]

       0.2500  0.10000E-02 -0.51504E-04 -0.12876E-04      1  0.00000E+00
       0.7000  0.10000E-02 -0.61504E-04 -0.25000E+00      2  0.00000E+00
end
"""
SWMM_NODE = """\
  <<< Node J{0} >>>
  ----------------------------------------------------------------
                           Inflow  Flooding     Depth      Head
  Date        Time            LPS       LPS    meters    meters
  ----------------------------------------------------------------
   06/13/2023 23:30:00     {0}8.098     0.000     0.115    10.115
   06/14/2023 00:00:00    {0}73.354     0.000     0.216    10.216

"""
SWMM = f"""\
  **************************        Volume         Depth
  Runoff Quantity Continuity     hectare-m            mm
  **************************     ---------       -------
  Total Precipitation ......         0.100        20.000
  Surface Runoff ...........         0.039         7.778
  Final Storage ............         0.002         0.359
  Continuity Error (%) .....        -0.011

  ******************
  Node Depth Summary
  ******************

  ---------------------------------------------------------------------------------
                                 Average  Maximum  Maximum  Time of Max    Reported
                                   Depth    Depth      HGL   Occurrence   Max Depth
  Node                 Type       Meters   Meters   Meters  days hr:min      Meters
  ---------------------------------------------------------------------------------
  J1                   JUNCTION     0.07     0.22    10.22     0  01:00        0.23
  O1                   OUTFALL      0.08     0.31     9.22     0  01:01        0.21

  ************************
  Node Time Series Results
  ************************

{SWMM_NODE.format(1)}{SWMM_NODE.format(2)}
  Analysis begun on:  Thu Jan  4 15:55:41 2024
  Total elapsed time: < 1 sec
"""
NETLOGO = """\
"BehaviorSpace results (NetLogo 6.4.0)","Table version 2.0"
"flock.nlogo"
"trial"
"01/05/2024 06:37:48:683 -0300"
"min-pxcor","max-pxcor","min-pycor","max-pycor"
"-17","17","-17","17"
"[run number]","vision","[step]","count birds"
"1","0.5","0","100"
"1","0.5","1","125"
"""
THERMO = """\
Per MPI rank memory allocation (min/avg/max) = 3.1 | 3.1 | 3.1 Mbytes
   Step          Temp          Density
         0   100            0.{0}0
WARNING: Bond stretched
       100   200            0.{0}5
Loop time of 0.5 on 1 procs for 100 steps with 300 atoms

Section |  min time  |  avg time  |  max time  |%varavg| %total
Pair    | 0.1        | 0.1        | 0.1        |   0.0 | 80.00
Histogram: 1 0 0 0
Dangerous builds 0
"""
LAMMPS = "LAMMPS (2 Aug 2023)\nthermo_style custom step temp density\n" + THERMO.format(5)
GROMACS = """\
# Created by: gmx energy
@    title "GROMACS Energies"
@    xaxis  label "Time (ps)"
@    yaxis  label "(kJ/mol)"
@TYPE xy
@ s0 legend "Potential"
@ s1 legend "Kinetic En."
    0.000000  -1000.500000  300.000000
    2.000000  -1010.500000  310.000000
"""
FORCES = "# Force\n# CofR : (0 0 0)\n#\n# Time \t(total_x total_y total_z)\t(p_x p_y p_z)\n"
FORCES += "100\t(1.5 2.5 3.5)\t(4.5 5.5 6.5)\n"
PROBES = "# Probe 0 (0 0 0)\n#  Probe   0\n#   Time\n  0.1   (1 2 3)\n  0.2   (4 5 6)\n"
TOUCHING = """\
      TIME        H1        H2
     1.000   -99.500   -98.250
     2.000-10000.125-12345.500
     3.000123456.500654321.250
     4.000             -96.250
     5.000**********   -95.250
"""
NODES = {"after": "Node Depth Summary", "until": "Node Time Series"}
BALANCE = {"after": "Runoff Quantity", "until": "Continuity Error", "columns": ["a", "b", "mm"]}


@pytest.mark.parametrize(
    ("text", "value", "where", "keys", "expected"),
    [
        (SWAT, "FLOW_OUTcms", "RCH == 12", {}, 22),
        (SWAT, "SOLPST_OUTmg + `TOT Nkg`", "RCH == 1", {}, 29),
        (SWAT.replace("REACH ", "REACH  "), "SOLPST_OUTmg", "RCH == 1", {}, 14),
        (SWAT_HRU, "AREAkm2 * ETmm", "MON == 12", {}, 8.25),
        (SWAT_HRU, "PRECIPmm", "GIS == '000010001'", {}, 10.1),
        (SWAT_PLUS, "flo_out", "date(yr, mon, day) == 2015-02-01 and name == 'cha01'", {}, 34),
        (DSSAT, "HWAM", "TNAM == 'IRRIGATED 120 KG N'", {}, 11854),
        (DSSAT, "`H#UM`", "date(PDAT, '%Y%j') == 2005-02-27", {}, 12.5),
        (DSSAT_GROWTH, "last(CWAD)", None, {"block": 1}, 10),
        (DSSAT_GROWTH, "max(LAID)", "YEAR == 2005", {"after": "*RUN   2"}, 0.2),
        (DSSAT_GROWTH, "sum(CWAD)", None, {"block": "all"}, 30),
        (HYDRUS, "last(`sum(vBot)`)", None, {}, -0.25),
        (HYDRUS, "TLevel", "Time < 0.5", {"until": "end"}, 1),
        (SWMM, "max(Inflow)", None, {"after": "<<< Node J2"}, 273.354),
        (SWMM, "Inflow", "date(Date) + Time == 2023-06-13 23:30", {"block": "first"}, 18.098),
        (SWMM, "`Maximum Depth`", "Node == 'O1'", NODES, 0.31),
        (SWMM, "mm", "a == 'Surface Runoff'", BALANCE, 7.778),
        (NETLOGO, "`count birds`", "`[step]` == 1", {}, 125),
        (LAMMPS, "mean(Density)", None, {}, 0.525),
        (LAMMPS + THERMO.format(9), "last(Density)", None, {"block": "last"}, 0.95),
        (
            LAMMPS + THERMO.format(9),
            "last(Density)",
            None,
            {"after": "Per MPI", "until": "Loop", "block": 2},
            0.95,
        ),
        (GROMACS, "`Kinetic En.`", "`Time (ps)` == 2", {}, 310),
        (GROMACS, "mean(b)", None, {"columns": ["a", "b", "c"]}, -1005.5),
        (FORCES, "total_y + p_z", None, {}, 9),
        (PROBES, "last(v)", None, {"columns": ["t", "u", "v", "w"]}, 5),
        ("# Time U p\n1 (1 2 3) 4\n", "U_y * p", None, {}, 8),
        (TOUCHING, "sum(H2)", None, {}, -98.25 - 12345.5 + 654321.25 - 96.25 - 95.25),
        (TOUCHING, "H1", "TIME == 2", {}, -10000.125),
        ("ab cde\n123456\n", "b + e", None, {"widths": [2, 4], "columns": ["b", "e"]}, 3468),
        ("time q\n2020-01-01 06:00 1\n2020-01-01 07:00 2\n", "q", "hour(time) == 7", {}, 2),
        ("t q\n1 1\n; a\n* b\n12:00:00 WARNING slow\n2 2\n", "sum(q)", None, {}, 3),
        ("t q\n1 1\nstep halved here\n2 2\n", "sum(q)", None, {"skip": "halved"}, 3),
        ("      a     b\n0   1.5   2.5\n1   3.5   4.5\n", "sum(a)", None, {}, 5),
    ],
)
def test_a_model_s_table_reads_with_plain_keys(tmp_path, text, value, where, keys, expected):
    found = read_text(tmp_path, text, "out", format="table", value=value, where=where, **keys)
    assert found == pytest.approx(expected)


TABLE = {"format": "table"}


@pytest.mark.parametrize(
    ("text", "value", "keys", "key"),
    [
        *[(text, name, {}, "format: table") for text, name in [(SWAT, "GIS"), (HYDRUS, "vTop")]],
        (DSSAT_GROWTH, "last(CWAD)", TABLE, "block: first"),
        (SWMM, "max(Inflow)", TABLE, "block: first"),
        (SWMM, "max(Meters)", TABLE | NODES, "'columns'"),
        (LAMMPS + THERMO.format(9), "last(Temp)", TABLE, "block: first"),
        (LAMMPS + THERMO.format(9), "last(Temp)", TABLE | {"after": "Per MPI"}, "block: first"),
        (LAMMPS + "Step Temp\n0 5\n", "last(Temp)", TABLE, "'until'"),
        (PROBES, "last(v)", TABLE, "'columns'"),
        ("t Ice Thickness q\n1 2 3\n4 5 6\n", "last(q)", TABLE, "'columns'"),
        ("t q\n1 1\nstep halved here\n2 2\n", "sum(q)", TABLE, "'skip'"),
        (TOUCHING, "last(H1)", TABLE, "not a number"),
        (SWAT.replace("INmgS", "INmg    S"), "max(FLOW_INcms)", TABLE, "do not line up"),
        (SWAT[:-30], "last(GIS)", TABLE, "cut short"),
    ],
)
def test_without_its_keys_the_message_names_them(tmp_path, text, value, keys, key):
    assert key in read_text(tmp_path, text, "out", value=value, **keys)


@pytest.mark.parametrize("seed", range(150))
def test_no_column_is_ever_shifted(tmp_path, seed):
    """Whatever the names and the padding, a name gives its own column, or else a refusal."""
    rng = np.random.default_rng(seed)
    count, width = rng.integers(2, 7), rng.integers(8, 13)
    forms = ["v{}", "flow{}", "TOT N{}", "x" * (width - 1) + "{}"]
    names = [rng.choice(forms).format(column) for column in range(count)]
    values = (rng.normal(size=(4, count)) * 10 ** rng.integers(0, width - 4, count)).round(2)
    lead, side = rng.choice(["", "REACH "]), rng.choice([">", ">", "<"])
    lines = [" " * len(lead) + "".join(f"{name:{side}{width}}" for name in names)]
    lines += [lead + "".join(f"{v:{side}{width}.2f}" for v in row) for row in values]
    for name, column in zip(names, values.T, strict=True):
        found = read_text(tmp_path, "\n".join(lines) + "\n", "o.dat", value=f"sum(`{name}`)")
        assert isinstance(found, str) or found == pytest.approx(column.sum()), lines
        assert not isinstance(found, str) or lead or side == "<" or "xx" in lines[0], (found, lines)


@pytest.mark.parametrize(
    "line",
    [
        "TotEng   =    -2.5 KinEng   =     21.5 q     =       {}",
        "step=3, q={}, dt=0.1",
        "speed = 3 m/s q = {} kg",
        "Solving for p, Initial residual = 1, q = {}, No Iterations 3",
        "a = 1; q = {}; b = 2",
    ],
)
def test_a_line_may_hold_several_pairs(tmp_path, line):
    text = f"{line.format(5)}\n{line.format(7)}\n"
    assert read_text(tmp_path, text, "log", value="last(q) * first(q)") == 35


def test_a_name_is_not_found_in_the_tail_of_another(tmp_path):
    assert "no 'q'" in read_text(tmp_path, "max q = 1 mean q = 2\n", "log")


def test_each_output_finds_its_own_table_in_a_text(tmp_path):
    (tmp_path / "stdout").write_text(
        "t a\n1 1\nagain, later on\n2 2\n\nNext part here\nz b c\n1 5 6\n"
    )
    readings = {name: Reading(read={"format": "table"}) for name in "ab"}
    values, reasons = read_outputs(readings, tmp_path, {})
    assert values == {"b": 5} and "interrupts" in reasons["a"]


def test_a_vector_in_a_log_has_components(tmp_path):
    assert read_text(tmp_path, "U = (4 5 6)\n", "log", value="U_y") == 5


def test_a_list_is_not_taken_for_its_first_number(tmp_path):
    assert "not a number" in read_text(tmp_path, "q = 1, 2, 3\n", "log")


def test_a_long_column_of_a_log_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_SHORT", 7)
    text = "".join(f"q = {n} s = {'ab'[n % 2] if n > 9 else n}\n" for n in range(30))
    assert read_text(tmp_path, text, "log", value="sum(q)") == 435
    assert read(tmp_path, file="log", where="s == 'a' or s == 3", value="sum(q)") == 193


def test_a_line_of_its_own_beats_progress_lines(tmp_path):
    (tmp_path / "stdout").write_text("step = 1 q = 9\nq = 2\n")
    assert read(tmp_path) == 2


def restarts(folder, **files):
    for start, rows in files.items():
        (folder / start[1:]).mkdir()
        (folder / start[1:] / "c.dat").write_text("# Time\tq\n" + rows.replace(" ", "\n"))


def test_files_split_by_restarts_are_one_and_the_later_counts(tmp_path):
    restarts(tmp_path, t0="1\t1 5\t1 9\t99", t9="9\t2 10\t99", t10="10\t3 11\t3")
    assert read(tmp_path, file="*/c.dat", value="sum(q)") == 10
    assert read(tmp_path, file="*/c.dat", coordinates={"Time": [7]}, align="linear") == [1.5]


def test_files_that_run_side_by_side_are_not_taken_for_restarts(tmp_path):
    restarts(tmp_path, t9="1\t1 2\t1", t10="1\t5 2\t5")
    assert "block: first" in read(tmp_path, file="*/c.dat", value="sum(q)")
    assert read(tmp_path, file="*/c.dat", value="sum(q)", block="last") == 10
    assert read(tmp_path, file="*/c.dat", value="sum(q)", block="all") == 12


BLOWN_UP = "day,ice\n1,5\n2,5\n3,NaN\n4,NaN\n"


@pytest.mark.parametrize(
    ("where", "value"),
    [
        ("ice > 0", "last(day)"),
        ("not ice <= 0", "last(day)"),
        ("ice in [5, 6] or day < 2", "max(day)"),
        (None, "sum(ice > 0)"),
        (None, "sum(1 if ice > 0 else 0)"),
        (None, "mean(where(ice != 5, 0, 1))"),
    ],
)
def test_a_run_that_turns_to_nan_gives_no_count_or_last_day(tmp_path, where, value):
    assert "'ice' is missing" in read_text(tmp_path, BLOWN_UP, where=where, value=value)


@pytest.mark.parametrize(
    ("where", "value", "expected"),
    [
        ("ice > 0", "first(day)", 1),
        ("day < 3 and ice > 0", "last(day)", 2),
        ("isfinite(ice) and ice > 0", "last(day)", 2),
    ],
)
def test_gaps_that_cannot_change_the_result_do_not_matter(tmp_path, where, value, expected):
    assert read_text(tmp_path, BLOWN_UP, where=where, value=value) == expected


@pytest.mark.parametrize(
    "keys", [{}, {"pattern": r"^q = (\S+)"}, {"after": "Results", "value": "2 * q / 2"}]
)
def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch, keys):
    monkeypatch.setattr(texts, "BLOCK", 2**17)
    (tmp_path / "stdout").write_text("step = 1\n" * 1_000_000 + "Results\nq = 4\n")
    read(tmp_path, **keys)
    tracemalloc.start()
    found, peak = read(tmp_path, **keys), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == 4 and peak < 3e6


def test_blocks_of_a_long_log_do_not_cut_what_spans_them(tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "BLOCK", 50)
    monkeypatch.setattr(logs, "_OVERLAP", 30)
    text = "".join(f"Step {n}\n  loss\n  {n}\nq = {n}\n" for n in range(200))
    assert read_text(tmp_path, text, "log", pattern=r"^  loss\s+(\d+)", value="sum(match)") == 19900
    assert read(tmp_path, file="log", after="Step 150", until="Step 153", value="sum(q)") == 453
