"""Files and frames as Spark, R, NumPy, pandas and databases make them."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import sqlite3
import sys
import tarfile
import threading
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import runscore as rs
from runscore.sources import blocks

pytestmark = pytest.mark.usefixtures("_block_sizes")

CSV = b"y_true,y_pred\n1,2\n5,2\n"
JSON = b'{"y_true": 1, "y_pred": 2}\n{"y_true": 5, "y_pred": 2}\n'
TABLE = pa.table({"note": ["a", "b"], "y_pred": [2, 2], "y_true": [1, 5]})
SKIPPING = rs.MAE(on_invalid="skip")
COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def as_stream(file):
    with pa.ipc.new_stream(file, TABLE.schema) as writer:
        writer.write_table(TABLE, 1)


def as_tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        member = tarfile.TarInfo("rows.csv")
        member.size = len(CSV)
        archive.addfile(member, io.BytesIO(CSV))


def savetxt(header, **options):
    return saved(lambda file: np.savetxt(file, [[1, 2], [5, 2]], header=header, **options))


FEATHER = saved(lambda file: pyarrow.feather.write_feather(TABLE, file, chunksize=1))
READ = {
    "R's row names": '"y_true","y_pred"\n"1",1,2\n"2",5,2\n',
    "R's write.table": '"y_true" "y_pred" "k"\n"a b" 1 2 "c d"\n"e" 5 2 NA\n',
    "R's write.csv": '"","y_true","y_pred"\n"1",1,2\n"2",5,2\n',
    "savetxt": savetxt("y_true y_pred"),
    "savetxt with commas": savetxt("y_true,y_pred", delimiter=","),
    "savetxt twice": "# y_true y_pred\n1 2\n# y_true y_pred\n5 2\n",
    "spaces under a note": "# note 2026 10\ny_true y_pred\n1 2\n5 2\n",
    "spaces under a title of the names": "y_true y_pred\ny_true y_pred\n1 2\n5 2\n",
    "aligned columns": "  y_true   y_pred \r\n       1        2 \r\n       5        2\r\n",
    "a comment that names the columns": b"# y_true and y_pred\n" + CSV,
    "a column called #": "#,y_true,y_pred\n1,1,2\n#,y_true,y_pred\n2,5,2\n",
    "a path that ends in a backslash": 'k,y_true,y_pred\n"C:\\",1,2\n"D:\\",5,2\n',
    "JSON Lines under comments": b"# made today\n\n// by hand\n" + JSON,
    "Feather": FEATHER,
    "an Arrow stream": saved(as_stream),
    **{name: compress(CSV[:18]) + compress(CSV[18:]) for name, compress in COMPRESSORS.items()},
}


@pytest.mark.parametrize("content", READ.values(), ids=READ)
def test_is_read(score, content):
    scored = score(content)
    assert (scored.result(), scored.count) == (2, 2)


REFUSED = {
    "ORC": (saved(lambda file: pyarrow.orc.write_table(TABLE, file)), "is an ORC file"),
    "a pickle": (pickle.dumps(TABLE), "is a pickle"),
    "NumPy": (saved(lambda file: np.save(file, [1, 2])), "is a NumPy array"),
    "tar": (gzip.compress(saved(as_tar)), "is an archive"),
    "compressed Feather": (gzip.compress(FEATHER), "is Feather, .*: decompress it"),
    "truncated Feather": (FEATHER[:-20], "cannot be read"),
    "indented JSON": ('{\n  "y_true": 1,\n  "y_pred": 2\n}', "is indented JSON"),
    "spaces and another name": ("# note\nobs fcst\n1 2\n", "no column 'y_true': it has 'obs', 'fc"),
    **{
        f"truncated {name}": (compress(CSV)[:-6], "cannot be read")
        for name, compress in COMPRESSORS.items()
    },
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_is_refused_as_what_it_is(score, content, message):
    with pytest.raises(ValueError, match=rf"rows\.txt .*{message}"):
        score(content, SKIPPING)


def test_a_database_is_refused_as_one(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("create table rows (y_true, y_pred)")
    with pytest.raises(ValueError, match="is a database"):
        rs.score(tmp_path / "db")


def test_lines_count_from_above_the_comments(score):
    with pytest.raises(ValueError, match="line 5: 'oops' is not JSON"):
        score(b"# a\n# b\n" + JSON + b"oops\n")


@pytest.mark.parametrize(
    "content", ["y_true,y_pred\n7,1,2\n8,5,2\n", '"y_true","y_pred"\n"7",1,2\n"7",5,2\n']
)
def test_row_names_that_may_be_a_field_too_many_need_the_option(score, content):
    with pytest.raises(ValueError, match=r"line 2: .* has 3 fields.*--row-names"):
        score(content)
    assert score(content, row_names=True).result() == 2


def test_a_last_delimiter_makes_no_row_names(score):
    with pytest.raises(ValueError, match="has 3 fields"):
        score('"y_true","y_pred"\n"1","2",\n"5","2",\n')


@pytest.mark.parametrize("key", ['12" pizza', '12"', 'a",b', 'say "hi"', '\\"', '"' * 70])
@pytest.mark.parametrize("rows", [1, 2, 9])
def test_sparks_escaped_quotes(score, key, rows):
    cell = key.replace("\\", "\\\\").replace('"', '\\"')
    content = "k,y_true,y_pred\n" + f'"{cell}",1,2\n' * rows + "plain,5,2\n"
    with pytest.raises(ValueError, match=r"line 2: .*--escape"):
        score(content, rs.GroupBy(SKIPPING), key="k")
    scored = score(content, key="k", escape="\\")
    assert (scored.result(), scored.count) == ({key: 1, "plain": 3}, rows + 1)


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_an_empty_compressed_part_is_left_out(tmp_path, compress):
    (tmp_path / "part-0").write_bytes(compress(b""))
    (tmp_path / "part-1").write_bytes(compress(CSV))
    assert rs.score(tmp_path, rs.MAE()).result() == 2
    with pytest.raises(ValueError, match="part-0 is empty"):
        rs.score(tmp_path / "part-0")


def test_a_part_of_json_with_no_label_has_missing_values(tmp_path):
    (tmp_path / "part-0").write_text('{"y_pred": 2}\n{}\n')
    (tmp_path / "part-1").write_bytes(JSON)
    (tmp_path / "part-2").write_text("{}\n")
    scored = rs.score(tmp_path, SKIPPING)
    assert (scored.result(), scored.count, scored.skipped) == (2, 2, 3)
    with pytest.raises(ValueError, match=r"part-0, line 1: column 'y_true' is missing.*--skip"):
        rs.score(tmp_path)
    with pytest.raises(ValueError, match="each of the 3 files has no column 'store': it has 'y_p"):
        rs.score(tmp_path, rs.GroupBy(SKIPPING), key="store")


def test_a_key_may_first_come_in_a_later_block(score):
    line = b'{"y_true": 1, "y_pred": 2, "note": "%b"}\n' % (b"x" * (blocks.BLOCK_BYTES // 2))
    content = line * 4 + b'{"y_true": 5, "y_pred": 2, "K": 7}\n'
    assert score(content, key="k").result() == {None: 1, 7: 3}


@pytest.mark.parametrize("more", ["", "\n", '{"y_true": "1.002,125", "y_pred": 1000}\n'])
def test_a_json_number_has_no_notation(score, more):
    content = '{"y_true":2.125,"y_pred":0}\n' + more
    assert score(content, decimal=",", thousands=".").result() == 2.125


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_partition_is_a_weight_with_no_notation(tmp_path, format):
    for weight, error in (1.125, 2), (0.375, 6):
        (folder := tmp_path / f"w={weight}").mkdir()
        getattr(pd.DataFrame({"y_true": [error], "y_pred": 0}), f"to_{format}")(folder / "part")
    assert rs.score(tmp_path, rs.MAE(), w="w", decimal=",", thousands=".").result() == 3
    assert rs.score(tmp_path, rs.GroupBy(rs.MAE()), w="w", key="w").total().result() == 3


def test_a_numeric_column_of_adbc():
    numeric = pa.opaque(pa.string(), "numeric", "PostgreSQL")
    column = pa.ExtensionArray.from_storage(numeric, pa.array(["1.125", "-0.875", "nan", None]))
    table = pa.table({"y_true": column, "y_pred": [0] * 4})
    scored = rs.score(table.to_reader(), SKIPPING, decimal=",", thousands=".")
    assert (scored.result(), scored.skipped) == (1, 2)
    assert list(rs.score(table[:2], key="y_true")) == ["1.125", "-0.875"]


def test_parquet_keeps_its_categories(tmp_path):
    sizes = pd.Categorical(["large", "small"], ["small", "large"], ordered=True)
    frame = TABLE.to_pandas().assign(size=sizes)
    pq.write_table(pa.table(frame), tmp_path / "part")
    found, expected = (rs.score(each, key="size").to_frame() for each in (tmp_path, frame))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.skipif(os.name != "posix", reason="needs a pipe that does not block")
@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize("content", [CSV, JSON, gzip.compress(CSV), saved(as_stream)], ids=len)
def test_a_pipe_that_pauses_is_read_to_its_end(monkeypatch, content, blocking):
    outlet, inlet = os.pipe()
    os.set_blocking(outlet, blocking)

    def trickle():
        with open(inlet, "wb", 0) as pipe:
            for part in content[:1], content[1:-4], content[-4:]:
                time.sleep(0.02)
                pipe.write(part)

    writer = threading.Thread(target=trickle)
    with open(outlet) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        writer.start()
        scored = rs.score("-", rs.MAE())
    writer.join()
    assert (scored.result(), scored.count) == (2, 2)
