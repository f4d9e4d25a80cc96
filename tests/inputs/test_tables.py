import numpy as np
import pytest
from onnx import TensorProto

from onnxscope import InputError
from onnxscope_app.job import Job
from tests.support.feeding import fed, taking
from tests.support.graphs import assert_same, ramp

GRID = np.float32([[1234.5, -2, 0.25], [4, 5e-3, 6]])


@pytest.fixture
def table(tmp_path):
    def read(content, shape=("rows", 3), element=TensorProto.FLOAT, options=""):
        (tmp_path / "x.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return fed(f"{tmp_path}/x.csv{options}", shape, element)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "1234.5,-2,0.25\n4,0.005,6",
        "\ufeff1234.5, -2, .25,\r\n\r\n+4., 5E-03, 6,\r\n,,,\r\n",
        "1234.5\t−2\t0.25\r4\t0.005\t6\r",
        "# made by numpy\n  1.2345e+03 -2.0e+00   2.5e-01\n4 5e-3 6\n",
        "1234,5 -2 0,25\n4 0,005 6",
        "sep=;\na;b;c\n1.234,5;-2;0,25\n4;0,005;6",
        "1\u00a0234,5;-2;0,25\n4;0,005;6",
        '"1,234.5","-2","0.25"\n"4","0.005","6"',
        '"1234,5",-2,"0,25"\n4,"0,005",6',
        "Sensors; first run\n\nwidth,height,depth\n1234.5,-2,0.25\n4,0.005,6",
        ",a,b,c\n0,1234.5,-2,0.25\n1,4,0.005,6",
        ",0,1,2\n0,1234.5,-2,0.25\n1,4,0.005,6",
        ",a,b,c\n,1234.5,-2,0.25\n,4,0.005,6",
        "[[ 1.2345e+03 -2.  0.25]\n [ 4.  5.e-03  6.]]",
    ],
)
def test_tables_as_people_save_them(table, content):
    assert_same(table(content), GRID)


@pytest.mark.parametrize("seed", range(12))
def test_what_numpy_saves_reads_back_exactly(seed, tmp_path):
    random = np.random.default_rng(seed)
    array = random.standard_normal(random.integers(1, 5, 2)) * 10.0 ** random.integers(-30, 30)
    array.flat[0] = random.choice([np.nan, np.inf, -np.inf, 0])
    np.savetxt(tmp_path / "x.txt", array, delimiter=" ,;\t"[seed % 4], header="a b" * (seed % 3))
    assert_same(fed(tmp_path / "x.txt", ["rows", array.shape[1]], TensorProto.DOUBLE), array, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("content", "declared", "shape"),
    [
        ("0,1,2\n3,4,5", ["batch", "time", 3], (1, 2, 3)),
        ("0,1,2\n3,4,5", ["batch", 1, 2, 3], (1, 1, 2, 3)),
        ("0,1,2,3\n4,5,6,7", ["batch", 2, 2], (2, 2, 2)),
        ("0 1 2 3 4 5", ["batch", "tokens"], (1, 6)),
        ("0\n1\n2\n3\n4\n5", [1, 2, 3], (1, 2, 3)),
        ("0,1\n2,3", ["batch", 2], (2, 2)),
    ],
)
def test_rows_and_columns_take_the_declared_shape(table, content, declared, shape):
    assert_same(table(content, declared), ramp(*shape))


@pytest.mark.parametrize(
    ("content", "shape", "message", "option", "expected"),
    [
        ("1,234;2\n3;4", ["n", 2], "line 1: 1,234 could be 1234 or 1.234", "decimal=comma", [[1.234, 2], [3, 4]]),
        ("1.500;2\n3;4", ["n", 2], "line 1: 1.500 could be 1.5 or 1500", "point", [[1.5, 2], [3, 4]]),
        ("0,5\n1,25", ["n"], "line 1: 0,5 could be one number or two", "decimal=comma", [0.5, 1.25]),
        ("7\n8", ["batch", "tokens"], "could be rows or columns", "shape=1x2", [[7, 8]]),
        ("0,1\n0.5,1.5", ["n", 2], "column names that pandas writes", "skip=1", [[0.5, 1.5]]),
    ],
)
def test_what_is_ambiguous_asks_for_an_option(table, content, shape, message, option, expected):
    with pytest.raises(InputError, match=message):
        table(content, shape)
    assert_same(table(content, shape, options=f",{option}"), np.float32(expected))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no numbers"),
        ("1,2,3\n4,,6", "line 2: a cell is empty"),
        ("1,2,3\n4,5", "line 2, has 2 values, but line 1 has 3"),
        ("1,2,3o\n4,5,6", "line 1: '3o' is not a number"),
        ("1,2,3\ntotal,2,3", "line 2: 'total' is not a number"),
        ("1 2\n3 4\n5 6", "is it transposed"),
        ("#DIV/0!,2,3\n4,5,6", "line 1: '#div/0!' is not a number"),
        ("[1 2 ... 9]", "values left out"),
        ("1,2,3".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_bad_tables_say_where(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content)


PEOPLE = taking(
    age=(TensorProto.INT64, ["n", 1]), town=(TensorProto.STRING, ["n", 1]), height=(TensorProto.FLOAT, ["n"])
)


def people(tmp_path, content, options=""):
    (tmp_path / "people.csv").write_bytes(content.encode())
    values = Job("model.onnx", inputs_file=f"{tmp_path}/people.csv{options}").feeds(PEOPLE).values
    return {name: value.tolist() for name, value in values.items()}


@pytest.mark.parametrize(
    "content",
    [
        'age,town,height\n31,"Bonn, Süd",1.5\n7,Rye,0.25\n',
        "\ufeffSurvey; by age\r\n\r\nHeight;id;Town;AGE;\r\n1,5;a;Bonn, Süd;31;\r\n;;;;\r\n0,25;b;Rye;7;\r\n",
        ',town,note,age,height\n0,"Bonn, Süd","two\nlines",31,1.5\n1,Rye,,7,.25',
        "# age\theight\ttown\n31\t1.5\tBonn, Süd\n# checked\n7\t2.5e-1\tRye",
    ],
)
def test_columns_go_to_the_inputs_of_their_names(content, tmp_path):
    assert people(tmp_path, content) == {"age": [[31], [7]], "town": [["Bonn, Süd"], ["Rye"]], "height": [1.5, 0.25]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("age,town,hieght\n1,a,2", "exactly one column named 'height'"),
        ("age,town,height,age\n1,a,2,3", "exactly one column named 'age'"),
        ("age,town,height\n1,a,2,5", "line 2, has 4 values under 3 names"),
        ("age,town,height\n1,a,\n", "line 2: a cell is empty"),
        ("age;town;height\n1;a;1.500", "1.500 could be"),
        ("age,town,height\n", "no rows"),
        ("1,2,3", "Name its columns after them"),
    ],
)
def test_named_columns_that_do_not_fit_say_why(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        people(tmp_path, content)


def test_one_input_takes_its_column_unless_the_whole_table_makes_it(table):
    assert table("id,x\n1,5\n2,6", ["n", 1]).tolist() == [[5], [6]]
    assert table("x,y\n1,5\n2,6", ["n", 2]).tolist() == [[1, 5], [2, 6]]
    assert table("x,y,z\n1,2,3", ["n"]).tolist() == table("x,y,z\n1,2,3", [3]).tolist() == [1, 2, 3]
    assert table("label,x\n1,Good\n0,Bad", ["n"], TensorProto.STRING).tolist() == ["Good", "Bad"]


def test_large_ids_stay_exact_and_lines_of_text_stay_text(table):
    assert table(f"{2**62 + 1},1,2", element=TensorProto.INT64).tolist() == [[2**62 + 1, 1, 2]]
    assert table("Été, 1\r\nb\r\n \r\n", ["n", 1], TensorProto.STRING).tolist() == [["Été, 1"], ["b"]]


@pytest.mark.parametrize(
    ("words", "shape", "element", "expected"),
    [
        (".5", [], TensorProto.FLOAT, 0.5),
        ("−1e3", [1], TensorProto.FLOAT, [-1000]),
        ("-inf", [], TensorProto.FLOAT, -np.inf),
        ("True", [1], TensorProto.BOOL, [True]),
        ("[]", ["n"], TensorProto.INT64, []),
        ("101,7592,102", ["n", "tokens"], TensorProto.INT64, [[101, 7592, 102]]),
        ("1 2 3", ["n"], TensorProto.INT64, [1, 2, 3]),
        ("480,640", [1, 2], TensorProto.INT64, [[480, 640]]),
        ("((1, 2,), [3 4])", [2, 2], TensorProto.INT32, [[1, 2], [3, 4]]),
        ("007", [1], TensorProto.STRING, ["007"]),
        ("12", [1], TensorProto.STRING, ["12"]),
        ('[["a", "b"]]', [1, 2], TensorProto.STRING, [["a", "b"]]),
    ],
)
def test_literals_as_people_type_them(words, shape, element, expected):
    assert fed(words, shape, element).tolist() == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [("1,234", r"Write 1234 or \[1, 234\]"), ("0,5", r"Write 0.5 or \[0, 5\]"), ("[1, 2", "never closed")],
)
def test_unclear_literals_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        fed(words, ["n"])
