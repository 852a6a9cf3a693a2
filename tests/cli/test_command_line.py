"""The commands `score`, `merge`, `show` and `metrics`, and the syntax of their options."""

import csv
import io
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

import runscore as rs
from runscore.cli.durations import parse_duration, parse_every
from runscore.cli.main import main
from runscore.cli.metrics import parse_metrics
from runscore.cli.output import as_table
from runscore.metrics.catalogue import CATALOGUE
from runscore.metrics.forecasts import FORECASTS

COMMAND = [sys.executable, "-c", "from runscore.cli.main import main; main()"]
HEADER = "t,region,store,y_true,y_pred,new\n"
FIRST = "2026-01-31T23:30Z,north,007,1,2,1\n2026-01-05,north,b,5,2,4\n"
SECOND = "2026-02-02,south,c,9,9,9\n2026-02-03,north,007,4,8,3\n"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"a.csv": FIRST, "b.csv": SECOND, "all.csv": FIRST + SECOND}.items():
        Path(name).write_text(HEADER + rows)


def run(line, status=0, input=None):
    result = CliRunner().invoke(main, line.split(), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def document(line, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(run(f"{line} --json", **options).stdout, parse_constant=refuse)


def test_plain_output():
    assert run("score a.csv b.csv --metrics mae,mbe").stdout == "count\tmae\tmbe\n4\t2.0\t-0.5\n"


def test_json_with_groups_and_times():
    line = "score - --metrics mae --by region --time t --every month --tz Europe/Paris"
    assert document(line, input=HEADER + FIRST) == {
        "count": 2,
        "skipped": 0,
        "total": {"count": 2, "mae": 2},
        "groups": [
            {"region": "north", "time": "2026-01-01T00:00:00+01:00", "count": 1, "mae": 3},
            {"region": "north", "time": "2026-02-01T00:00:00+01:00", "count": 1, "mae": 1},
        ],
    }


def test_a_date_is_that_day_in_the_zone():
    line = "score - --time t --every month --tz America/New_York"
    (march,) = document(line, input="t,y_true,y_pred\n2026-03-01,1,2\n")["groups"]
    assert march["time"] == "2026-03-01T00:00:00-05:00"


def test_a_run_with_no_valid_row_fails():
    assert "y_true" in run("score - --skip-invalid", 1, "y_true,y_pred\nx,1\n").stderr


def test_json_is_strict():
    total = document("score - --metrics r2,mape", input="y_true,y_pred\n0,1\n")["total"]
    assert total == {"count": 1, "r2": None, "mape": "inf"}


def test_skipped_rows_are_told_in_every_form():
    rows = "y_true;y_pred\n1,5;2\nx;2\n"
    assert document("score - --skip-invalid --decimal ,", input=rows)["skipped"] == 1
    assert "skipped: 1" in run("score - --skip-invalid --decimal , --csv", input=rows).stderr


def test_intervals_and_comparison():
    rows = "y_true,y_pred,new,day\n" + "".join(
        f"0,{5 + i % 7},{i % 3},{i % 50}\n" for i in range(999)
    )
    total = document("score - --metrics mae --interval --block day", input=rows)["total"]
    assert total["mae.low"] < total["mae"] < total["mae.high"]
    both = "score - --metrics mae --y-pred new --y-pred y_pred --require mae.difference."
    assert document(f"{both}high<0", input=rows)["total"]["mae.better"] == "a"
    run(f"{both}low>0", 3, rows)


def test_several_outputs():
    line = "score - --metrics mae --y-true a --y-true b --y-pred pa --y-pred pb"
    total = document(line, input="a,b,pa,pb\n1,51,1,48\n")["total"]
    assert total == {"count": 1, "mae.a": 0, "mae.b": 3}


def test_lists_of_metrics_add_up():
    assert document("score a.csv --metrics mae --metrics mbe")["total"] == {
        "count": 2,
        "mae": 2,
        "mbe": 1,
    }


def options_with_one_value():
    context = click.Context(main)
    return [
        (name, option.opts[0])
        for name in main.list_commands(context)
        for option in main.get_command(context, name).params
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
    ]


@pytest.mark.parametrize(("command", "option"), options_with_one_value())
def test_no_repeated_option_is_dropped(command, option):
    assert f"{option} is given 2 times" in run(f"{command} {option} a {option}=b", 2).stderr


def test_merged_shards_equal_the_whole():
    fine = "--metrics mae,max_error --by region --by store --time t --every day"
    run(f"score a.csv {fine} --save a.json")
    run(f"score b.csv {fine} --save b.json")
    assert document("merge a.json b.json --save ab.json") == document(f"score all.csv {fine}")
    coarse = document("score all.csv --metrics mae,max_error --by region --time t --every month")
    assert document("show ab.json --by region --every month") == coarse
    assert document("merge [ab].json --by region --every month") == coarse
    assert document("show -", input=Path("ab.json").read_text())["count"] == 4


def test_a_running_total_grows_only_on_success():
    run("score a.csv --save total.json")
    run("score b.csv --save b.json")
    assert (
        "not written" in run("merge total.json b.json --save total.json --require mae<1", 3).stderr
    )
    run("merge total.json b.json --save total.json")
    assert rs.load("total.json").count == 4


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_nothing_is_saved_if_the_results_cannot_be_written(form):
    command = [*COMMAND, "score", "a.csv", "--save", "s.json", *form]
    with open("/dev/full", "w") as full:
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 1
    assert re.fullmatch("s.json was not written\nError: .*No space left on device\n", ended.stderr)
    assert not Path("s.json").exists()


def test_accented_keys_print_in_any_locale():
    ended = subprocess.run(
        [*COMMAND, "score", "-", "--by", "city", "--require-each", "mae<1"],
        input="city,y_true,y_pred\nŁódź,1,2\n",
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        encoding="utf-8",
    )
    assert (ended.returncode, "Łódź" in ended.stdout, "Łódź" in ended.stderr) == (3, True, True)


def test_zones_need_no_database_in_the_system():
    options = ["--time", "t", "--every", "month", "--tz", "Europe/Paris"]
    environment = os.environ | {"PYTHONTZPATH": ""}
    printed = subprocess.check_output([*COMMAND, "score", "a.csv", *options], env=environment)
    assert b"2026-02-01T00:00:00+01:00" in printed


def test_a_monitors_state_merges_with_its_pending_rows():
    first, second = (rs.Monitor(rs.MAE(), timedelta(days=1)) for _ in range(2))
    first.log_prediction("a", 1.0)
    second.log_label("a", 4.0)
    rs.save(first, "first.json")
    rs.save(second, "second.json")
    assert document("merge first.json second.json --save both.json")["total"]["mae"] == 3
    assert isinstance(rs.load("both.json"), rs.Monitor)
    run("merge first.json --require count==0")


def test_gates():
    run("score all.csv --by store --save old.json --require mae<=2 --require count==4")
    failed = run("score all.csv --by store --require-each mae<2.6 --json", 3)
    assert json.loads(failed.stdout)["count"] == 4
    assert failed.stderr == "mae<2.6 failed for 'b': mae is 3 (1 row)\n"
    run("show old.json --require-each mae<2.6 --min-count 2")
    run("show old.json --require-each r2<9", 3)
    run("score all.csv --y-pred new --baseline old.json --require mae<=0.5*baseline")
    run("score all.csv --baseline old.json --require mae<=0.99*baseline", 3)


def test_a_gate_that_tests_nothing_fails():
    line = "score all.csv --by store --require-each mae<9 --min-count 100"
    assert "nothing was tested" in run(line, 3).stderr
    run("score all.csv --by store --save old.json")
    line = "score a.csv --by store --baseline old.json --require-each mae<=baseline"
    assert "failed for 'c': it has vanished" in run(line, 3).stderr


@pytest.mark.parametrize("coarser", ["--by city", "--by city --every month"])
def test_the_baseline_is_rolled_up_as_the_state_is(coarser):
    fine = "score - --by city --by shop --time t --every day --save"
    for name, day, error in [("yesterday", 1, 3), ("today", 2, 5)]:
        rows = f"2026-03-0{day},Oslo,1,1,0\n2026-03-0{day},Oslo,2,{error},0\n"
        run(f"{fine} {name}.json", input=f"t,city,shop,y_true,y_pred\n{rows}")
    gate = f"show today.json --baseline yesterday.json {coarser} --require-each"
    run(f"{gate} mae==1.5*baseline")
    assert "limit is 2 " in run(f"{gate} mae<=baseline", 3).stderr


def test_report():
    run("score all.csv --by store --save s.json --report scored.html")
    run("show s.json --report shown.html")
    assert "007" in Path("scored.html").read_text()
    assert "007" in Path("shown.html").read_text()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("score a.csv nothing.csv --save s.json", 1, "nothing.csv: No such file"),
        ("score a.csv --y-true store --save s.json", 1, "a.csv, line 3: column 'store' is 'b'"),
        ("score a.csv --weight w", 1, "no column 'w': it has 't', 'region'"),
        ("score a.csv --save missing/s.json", 1, "missing: there is no such folder"),
        ("score a.csv --time t --every day --tz Paris", 1, "tz must be a zone"),
        ("score a.csv --save ./a.csv", 2, "would be overwritten"),
        ("score a.csv --metrics mea", 2, "did you mean"),
        ("score a.csv --metrics adjusted_r2", 2, "write adjusted_r2:N_FEATURES"),
        ("score a.csv --time t", 2, "go together"),
        ("score a.csv --time t --every 5", 2, "or a duration"),
        ("score a.csv --block t", 2, "--block needs --interval"),
        ("score a.csv --y-true a --y-true b --y-pred c", 2, "once for each --y-true"),
        ("score a.csv --json --csv", 2, "not both"),
        ("score a.csv --min-count 3", 2, "needs --require-each"),
        ("score nothing.csv --require wape<1", 2, "has no 'wape'"),
        ("score a.csv --require mae<baseline", 2, "needs a baseline"),
        ("score a.csv --require mae<1 --baseline s.json", 2, "needs a rule that uses it"),
        ("score a.csv --require mae<__import__('os')", 2, "cannot read the rule"),
        ("merge s.json ./s.json --save s.json", 1, "given twice, also as s.json"),
        ("merge s.json other.json --save s.json", 1, "other.json: cannot merge"),
        ("show a.csv", 1, "a.csv: this is not runscore state"),
        ("show s.json --by store", 1, "needs a state with groups"),
        ("show s.json --every day", 1, "needs a state with a timeline"),
        ("show fine.json --by town", 1, "names of this state's keys: city, shop"),
        ("show fine.json --by city --save fine.json", 2, "would be overwritten"),
        ("score a.csv --require mae<baseline --baseline s.json --report s.json", 2, "overwritten"),
        ("score a.csv --require mae<baseline --baseline b.csv", 1, "not runscore state"),
        ("show s.json --report s.json", 2, "would be overwritten"),
    ],
)
def test_errors_name_the_cause_and_change_no_file(line, status, message):
    rs.save(rs.Suite(), "s.json")
    rs.save(rs.MAE(), "other.json")
    rs.save(rs.GroupBy(rs.MAE(), ["city", "shop"]), "fine.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(line, status).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_missing_extra_names_its_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "runscore.sources.files", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert re.search(r"pip install .*\[files\]", run("score a.csv", 1).stderr)


def test_text_from_the_data_stays_text():
    keys = ["=1+1", "@ABS(A1)", "-2+3", "-5", "\x1b[2J\x9b", "a\nb", "[red]x", "a\xa0b"]
    rows = "k,y_true,y_pred\n" + "".join(f'"{key}",1,2\n' for key in keys)
    table = list(csv.reader(io.StringIO(run("score - --by k --csv --save s", input=rows).stdout)))
    shown = ["'=1+1", "'@ABS(A1)", "'-2+3", "-5", r"\x1b[2J\x9b", r"a\nb", "[red]x", "a\xa0b"]
    assert [row[0] for row in table[1:]] == shown
    assert [group["k"] for group in document("show s")["groups"]] == keys
    assert "[red]x" in drawn(rs.load("s"))
    errors = run("show s --require-each mae<0", 3).stderr + run("score \x1b[2J", 1).stderr
    assert not re.search("[\x1b\x9b]", drawn(rs.load("s")) + errors)


def drawn(accumulator, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(as_table(accumulator, width))
    return console.file.getvalue()


def test_a_wide_table_turns_and_a_long_one_is_cut():
    groups = rs.GroupBy(rs.WithInterval(rs.Suite()), "value")
    assert "0 rows" in drawn(groups)
    groups.update(range(250), [0.5] * 250, key=range(250))
    assert re.search(r"value +count +metric +value +low +high", drawn(groups))
    assert re.search(r"value +count +mae +mae.low", drawn(groups, 250))
    assert "200 of 250 groups shown" in " ".join(drawn(groups).split())


def on_a_terminal(line, **variables):
    import pty

    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"} | variables
    command = [*COMMAND, *line.split()]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        written = bytearray()
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # which is its end
            while chunk := terminal.read(4096):
                written += chunk
    return written.decode()


@posix_only
def test_a_terminal_gets_a_table_and_a_progress_bar():
    screen = on_a_terminal("score all.csv")
    assert "100%" in screen
    assert re.search(r"─+\s+mae +2\s", screen)


@posix_only
def test_ctrl_c_ends_quietly_and_saves_nothing():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, "score", "-", "--save", "s.json"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as child:
        child.stdin.write(b"y_true,y_pred\n" + b"1,2\n" * 2_000_000)  # returns once it is reading
        child.send_signal(signal.SIGINT)
        assert child.communicate() == (b"", b"")
    assert child.returncode == 130
    assert not Path("s.json").exists()


@posix_only
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*COMMAND, "score", "all.csv"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


@posix_only
def test_a_terminal_gets_escapes_for_what_it_cannot_show():
    Path("a.csv").write_text("city,y_true,y_pred\nŁódź,1,2\n", "utf-8")
    assert r"\u0141" in on_a_terminal("score a.csv --by city", PYTHONIOENCODING="ascii")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(r"\| +(pyarrow|pandas|rich|river|scipy|matplotlib)$", imported, re.M)


def test_every_listed_metric_can_be_asked_for():
    listed = document("metrics")
    kinds = [*CATALOGUE.values(), *FORECASTS.values(), rs.R2]
    assert len(listed) == len(kinds)
    assert all(listed.values())
    assert all(usage in run("metrics").stdout for usage in listed)
    asked = [re.sub(r"[][]", "", usage.replace("N_FEATURES", "2")) for usage in listed]
    suite = parse_metrics(re.sub(r":[A-Z_.]+(?=[:,]|$)", ":0.5", ",".join(asked)))
    assert list(map(type, suite.members.values())) == kinds
    assert list(suite.members)[-1] == "nse"


def test_the_syntax_of_metrics():
    suite = parse_metrics(" MAE, fit=r2:true ,pinball:0.1,pinball:0.9,mape:zeros=skip")
    expected = {"mae": rs.MAE(), "fit": rs.R2(True), "pinball_0_1": rs.Pinball(0.1)}
    expected |= {"pinball_0_9": rs.Pinball(0.9), "mape": rs.MAPE(zeros="skip")}
    assert repr(suite) == repr(rs.Suite(**expected))


WORDS = ["mae", "pinball", "r2", "on_invalid", "self", "skip", "nan", "0.5", "9" * 400, *",:=. \n"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=8).map("".join))
def test_any_list_of_metrics_is_read_or_refused(text):
    try:
        suite = parse_metrics(text)
    except ValueError:
        return
    assert len(suite.members) == text.count(",") + 1


UNITS = {
    "ms": "milliseconds",
    "s": "seconds",
    "m": "minutes",
    "h": "hours",
    "d": "days",
    "w": "weeks",
}


@settings(derandomize=True)
@given(st.dictionaries(st.sampled_from(list(UNITS)), st.integers(1, 9999), min_size=1))
def test_durations_add_their_parts(parts):
    text = "".join(f"{number}{unit}" for unit, number in parts.items())
    assert parse_duration(text) == timedelta(**{UNITS[unit]: n for unit, n in parts.items()})


@settings(derandomize=True, max_examples=500)
@given(st.text("0123456789.-+e msinhdwM٣\n", max_size=12) | st.text())
def test_any_duration_is_read_or_refused(text):
    try:
        every = parse_every(text)
    except ValueError:
        return
    assert every in ("day", "week", "month") or timedelta(0) < every <= timedelta(100_000)


@pytest.mark.parametrize("text", ["", "5", "0s", "-1h", "1M", "1e3s", "0.0001ms", "1s" * 10**5])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


def test_a_source_without_rows_fails_unless_that_is_allowed():
    Path("none.csv").write_text(HEADER)
    assert "no rows to score" in run("score none.csv --save s.json", 1).stderr
    assert not Path("s.json").exists()
    assert document("score none.csv --allow-empty --save s.json")["count"] == 0


def test_a_scaled_error_without_a_history_says_what_it_needs():
    assert "--history" in run("score all.csv --metrics mase", 1).stderr


def test_a_run_that_is_repeated_cannot_be_added_twice():
    for rows, status in (FIRST, 0), (FIRST, 1), (SECOND, 0):
        Path("today.csv").write_text(HEADER + rows)
        run("score today.csv --by store --time t --every day --save today.json")
        total = "total.json" * Path("total.json").exists()
        run(f"merge {total} today.json --save total.json", status)
    assert rs.load("total.json").count == 4


def test_a_mean_over_groups_is_what_is_shown_and_gated():
    score = "score all.csv --metrics mae --mean-over store"
    assert document(score)["total"] == {"count": 4, "mae": 5.5 / 3}
    run(f"{score} --require mae<1.9 --by region --time t --every month --save s.json")
    run("show s.json --require mae<1.9", 3)
    regions = document("show s.json --mean-over store --by region --every year")
    assert [row["mae"] for row in regions["groups"]] == [2.75, 0]
    for gate in "--require", "--by region --require-each":
        run(f"{score} --baseline s.json {gate} mae==baseline")
    both = document(f"{score} --y-pred y_pred --y-pred new")["total"]
    assert (both["mae.a"], both["mae.b"]) == (5.5 / 3, 0.5)
    assert "a key of that name" in run("show s.json --mean-over city", 1).stderr
    assert "pools the rows" in run(f"{score} --report r.html", 2).stderr
