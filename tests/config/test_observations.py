import textwrap

import pytest

from hmwave.config import observations
from hmwave.config.loader import load_config
from hmwave.errors import InputError

TABLE = "name,value,error\nT1_2015-05-27,15.9,0.2\nT10_2015-07-20,-17.8,0.5\nice,38,2\n"


def rule(source="obs.csv", key="{{name}}", target='observed: "{{value}}", sd: "{{error}}"'):
    return f'"{key}": {{observations: {source}, {target}}}\n'


@pytest.fixture
def load(tmp_path):
    def load(entries, table=TABLE):
        (tmp_path / "obs.csv").write_text(table)
        text = "parameters: {k: [0, 1]}\noutputs:\n" + textwrap.indent(entries, "  ")
        (tmp_path / "study.yaml").write_text(text)
        return load_config(tmp_path / "study.yaml")[0].outputs

    return load


def targets(outputs):
    return {name: (output.observed, output.sd) for name, output in outputs.items()}


@pytest.mark.parametrize("table", [TABLE, TABLE.replace(",", ";").replace(".", ",")])
def test_each_row_is_a_target_in_the_order_of_the_config(load, table):
    outputs = load("first: {}\n" + rule() + "last: {}", table)
    assert list(targets(outputs).items()) == [
        ("first", (None, None)),
        ("T1_2015-05-27", (15.9, 0.2)),
        ("T10_2015-07-20", (-17.8, 0.5)),
        ("ice", (38, 2)),
        ("last", (None, None)),
    ]


def test_parts_of_a_name_pick_rows_and_fill_the_reader(load):
    source = '{file: obs.csv, match: {name: "T{{z}}_{{day}}"}, where: z > 5}'
    target = 'read: {file: "WQ_{{z}}.csv", where: "date(t) == {{day}}"}'
    (output,) = load(rule(source, target=target)).values()
    assert (output.read.file, output.read.where) == ("WQ_10.csv", "date(t) == 2015-07-20")


def test_numbers_may_be_arithmetic_or_percentages(load):
    outputs = load(rule(target='observed: "{{value}}^2", sd: "{{error}}%"'))
    assert targets(outputs)["T10_2015-07-20"] == (17.8**2, "0.5%")


def test_a_table_may_have_a_column_for_each_target(load):
    outputs = load(rule("{file: obs.csv, transpose: [value, error]}"), "a,b\n0,-4.8\n0.2,0.06 \n\n")
    assert targets(outputs) == {"a": (0, 0.2), "b": (-4.8, 0.06)}


def test_row_names_name_intervals_and_an_empty_cell_opens_a_side(load):
    entry = rule(key="{{row_name}}", target='range: ["{{low}}", "{{high}}"]')
    outputs = load(entry, '"","low","high"\n"a",1,2\n"b",NA,3\n"c",0,Inf\n')
    assert [output.range for output in outputs.values()] == [(1, 2), (None, 3), (0, None)]


def test_two_rules_can_share_a_pattern_of_names(load):
    entries = [
        rule(f'{{file: obs.csv, name: "{{{{name}}}}", where: value {sign} 0}}', key=f"rows {sign}")
        for sign in "<>"
    ]
    assert list(load("".join(entries))) == ["T10_2015-07-20", "T1_2015-05-27", "ice"]


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        ("02/07/2015", "%d/%m/%Y"),
        ("7/2/2015", "%m/%d/%Y"),
        ("2015/07/02", "%Y/%m/%d"),
        ("02.07.2015", "%d.%m.%Y"),
        ("02-07-2015", "%d-%m-%Y"),
        ("2 Jul 2015", "%d %b %Y"),
    ],
)
def test_a_date_in_another_form_is_converted_or_refused_but_never_divided(load, cell, form):
    table, target = f"name,day\na,{cell}\n", 'read: {where: "date(t) == {{day}}"}'
    with pytest.raises(InputError, match=r"obs.csv:2: the date .* dates: \{day:"):
        load(rule(target=target), table)
    outputs = load(rule(f'{{file: obs.csv, dates: {{day: "{form}"}}}}', target=target), table)
    assert outputs["a"].read.where == "date(t) == 2015-07-02"


def test_a_date_may_stay_as_it_is_in_text(load):
    target = """read: {file: "{{day}}.csv", where: "t == '{{day}}'"}"""
    read = load(rule(target=target), "name,day\na,02.07.2015\n")["a"].read
    assert (read.file, read.where) == ("02.07.2015.csv", "t == '02.07.2015'")


@pytest.mark.parametrize(
    ("entry", "table", "message"),
    [
        (rule("absent.csv"), TABLE, "absent.csv: No such file"),
        (rule("{file: obs.csv, were: x}"), TABLE, "did you mean 'where'"),
        (rule(key="{{nam}}"), TABLE, "no column 'nam'; did you mean 'name'"),
        (rule(key="T"), TABLE, "obs.csv:3: 'T' is already declared by .*obs.csv:2"),
        (rule() + "ice: {}", TABLE, "obs.csv:4: 'ice' is already declared by the config"),
        (rule(), TABLE.replace("38", "NA"), "obs.csv:4: 'value' has no value"),
        (rule(), TABLE.replace("38", "about 38"), "obs.csv:4: .* not a number"),
        (rule(), TABLE.replace("38", "inf"), "obs.csv:4: observed cannot be inf"),
        (rule(), TABLE.replace(",2\n", ",-2\n"), "obs.csv:4: sd cannot be -2"),
        (rule(), TABLE.replace(",2\n", ",0\n"), "outputs.ice: the standard deviation is zero"),
        (rule(), "name,value,error\n", "there are no rows"),
        (rule("{file: obs.csv, where: value > 99}"), TABLE, "no row passes"),
        (rule("{file: obs.csv, where: name > 1}"), TABLE, "obs.csv:2: .* not a number"),
        (rule("{file: obs.csv, transpose: value}"), TABLE, "names 1 rows, but there are 3"),
        (rule('{file: obs.csv, dates: {name: "%Y"}}'), TABLE, "obs.csv:2: column 'name'"),
    ],
)
def test_a_fault_names_the_config_s_line_and_the_table_s(load, entry, table, message):
    with pytest.raises(InputError, match=r"study.yaml:3: .*" + message):
        load(entry, table)


def test_a_faulty_rule_hides_no_other_error(load):
    with pytest.raises(InputError) as caught:
        load(rule("a.csv", key="a") + rule("b.csv", key="b") + "c: {observed: 1}")
    assert [line.split(": ")[1] for line in str(caught.value).splitlines()] == [
        f"outputs.{name}" for name in "abc"
    ]


def test_too_many_observations_are_refused(load, monkeypatch):
    monkeypatch.setattr(observations, "MAX_TARGETS", 2)
    with pytest.raises(InputError, match="3 observations; at most 2"):
        load(rule())
