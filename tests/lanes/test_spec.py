import random

import pytest

from onnxscope import InputError
from onnxscope.lanes.registry import KINDS
from onnxscope.lanes.spec import LaneSpec, label


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("gpu-fp16", ("gpu-fp16", "", ())),
        ("ort:CUDA,use_tf32=0", ("ort", "CUDA", (("use_tf32", "0"),))),
        ("ort:CUDA, use_tf32 = 0,", ("ort", "CUDA", (("use_tf32", "0"),))),
        ("ort-fused,optimisation=off", ("ort-fused", "", (("optimisation", "off"),))),
        (
            "ort:Tensorrt,shapes=a:1x3,b:1x3,session.x=1",
            ("ort", "Tensorrt", (("shapes", "a:1x3,b:1x3"), ("session.x", "1"))),
        ),
        (r"py:C:\a, b\e.py,python=C:\c,d\p.exe", ("py", r"C:\a, b\e.py", (("python", r"C:\c,d\p.exe"),))),
        ("file:run,lr=3,x.npz", ("file", "run,lr=3,x.npz", ())),
    ],
)
def test_a_spec_is_read_into_its_parts(words, parts):
    assert LaneSpec.parse(words) == LaneSpec(*parts) == LaneSpec.parse(str(LaneSpec(*parts)))


def test_an_engines_file_may_be_named_like_options(tmp_path):
    (path := tmp_path / "e,v=2.py").touch()
    assert LaneSpec.parse(f"py:{path},timeout=2s") == LaneSpec("py", str(path), (("timeout", "2s"),))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cuda", "Choose one of: cpu, gpu"),
        ("gpu:1", "no backend"),
        ("cpu,threads=1", "takes no options"),
        ("ort:CUDA,use_tf32", "NAME=VALUE, not 'use_tf32'"),
        ("ort:CUDA,a=1,a=2", "gives a twice"),
        *((f"ort:CPU,timeout={value}", "number of seconds") for value in ("0", "-1", "soon", "nan", "")),
    ],
)
def test_a_bad_spec_says_what_is_wrong(words, message):
    with pytest.raises(InputError, match=message):
        LaneSpec.parse(words)


def test_any_text_is_a_spec_that_reads_back_or_is_refused():
    chance, parsed = random.Random(0), 0
    for _ in range(3000):
        words = chance.choice([*KINDS, ""]) + "".join(
            chance.choices([*":,,== a./\0", "timeout", "1"], k=chance.randrange(8))
        )
        assert label(words) is not None
        try:
            spec = LaneSpec.parse(words)
        except InputError:
            continue
        parsed += 1
        assert LaneSpec.parse(str(spec)).name == spec.name
    assert parsed > 500
