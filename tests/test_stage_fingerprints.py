"""A user's stage has the same key in every process, and another once anything that it uses has changed."""

import json
import os
import textwrap

import pytest
from builders import moving_patch, run_python, write_video

HEAD = """
import abc, argparse, collections, contextlib, dataclasses, datetime, decimal, enum, fractions, functools, logging
import operator, pathlib, random, re, sys, threading, types, typing
import msgspec, numba, numpy as np
import signreel
"""
STAGE = """
class Mine(signreel.Stage):
    writes = [signreel.Column("x")]

    def process(self, clip):
        return {"x": USED}
"""
# Each is a user's module, in which `$` is the number that they edit.
CASES = {
    "dict_with_none": "USED = {'gain': $, 'bias': None}",
    "dict_order": "USED = dict.fromkeys([$, 3 - $])",
    "list_or_tuple": "USED = [list, tuple][$ - 1]('ab')",
    "int_or_float": "USED = [1, 1.0][$ - 1]",
    "none": "USED = [None, ...][$ - 1]",
    "huge_int": "USED = $ << 20000",
    "set_of_strings": "USED = {'a', 'b', 'c', 'd', frozenset('efgh'), ('i', $)}",
    "set_in_code": "def USED(x): return x in {'a', 'b', 'c', 'd', '$'}",
    "set_in_an_object": "USED = types.SimpleNamespace(names=set('abcdefg$'))",
    "set_subclass": "class Names(set): pass\nUSED = Names('abcdefg$')",
    "cycle": "USED = [$]\nUSED.append(USED)",
    "dataclass": "@dataclasses.dataclass\nclass C:\n    gain: int\nUSED = C($)",
    "dataclass_default": "@dataclasses.dataclass(frozen=True, slots=True)\nclass USED:\n    gain: int = $",
    "dataclass_factory": "@dataclasses.dataclass\nclass USED:\n"
    "    gain: int = dataclasses.field(default_factory=lambda: $)",
    "made_dataclass": "USED = dataclasses.make_dataclass('C', [('gain', int, $)])",
    "struct_default": "class USED(msgspec.Struct):\n    gain: int = $",
    "namespace": "USED = argparse.Namespace(gain=$)",
    "namespace_attribute": "import os\nargs = argparse.Namespace(gain=$, pid=os.getpid())\n"
    "def USED(): return args.gain",
    "partial": "USED = functools.partial(np.clip, a_min=$)",
    "partial_function": "def f(a, b): return a + $\nUSED = functools.partial(f, 1)",
    "range": "USED = range($)",
    "slice": "USED = slice($, None)",
    "regex": "USED = re.compile('a{$}')",
    "regex_method": "USED = re.compile('a{$}').match",
    "enum": "class E(enum.Enum):\n    A = $\n    B = 5\nUSED = {E.A, E.B}",
    "enum_member": "class E(enum.IntFlag):\n    A = 1\n    B = 2\nUSED = E($)",
    "named_tuple": "USED = collections.namedtuple('P', 'a b')(0, $)",
    "named_tuple_default": "class USED(typing.NamedTuple):\n    gain: int = $",
    "slots": "class C:\n    __slots__ = ['gain']\nUSED = C()\nUSED.gain = $",
    "bound_method": "class C:\n    def f(self): return self.gain\nc = C()\nc.gain = $\nUSED = c.f",
    "special_method": "class C:\n    def __getitem__(self, at): return $\nUSED = C()",
    "property_setter": "class USED:\n    a = property(lambda self: 0, lambda self, value: $)",
    "cached_property": "class USED:\n    @functools.cached_property\n    def a(self): return $",
    "class_method": "class USED(abc.ABC):\n    @classmethod\n    def a(cls): return $",
    "generic": "T = typing.TypeVar('T')\nclass USED(typing.Generic[T]):\n    gain = $",
    "base_class": "class Base:\n    gain = $\nclass USED(Base):\n    def f(self): return super().gain",
    "closure": "def make(config): return lambda: config\nUSED = make({'gain': $, 'bias': None})",
    "default": "def USED(gain=range($)): pass",
    "keyword_default": "def USED(*, gain=range($)): pass",
    "function_attribute": "def USED(): pass\nUSED.gain = $",
    "swapped_lambdas": "USED = dict(zip('ab', [lambda: 1, lambda: 2][:: 3 - 2 * $]))",
    "mutual_recursion": "def f(): return g() + $\ndef g(): return h()\ndef h(): return f()\nUSED = {f, g, h}",
    "comprehension": "GAIN = range($)\ndef USED(): return [[GAIN for _ in 'a'] for _ in 'a']",
    "cache": "@functools.cache\ndef USED(x): return $\nUSED(random.random())",
    "context_manager": "@contextlib.contextmanager\ndef USED(): yield $",
    "single_dispatch": "@functools.singledispatch\ndef USED(x): pass\nUSED.register(int, lambda x: $)\nUSED(1)",
    "decorator": "def times(n): return lambda f: functools.wraps(f)(lambda: n * f())\nUSED = times($)(np.sum)",
    "numba": "@numba.njit\ndef USED(x): return x * $",
    "numba_global": "GAIN = $\n@numba.njit\ndef f(x): return x * GAIN\n@numba.njit\ndef USED(x): return f(x)",
    "numba_option": "@numba.njit(fastmath=$ == 1)\ndef USED(x): return x",
    "numba_vectorize": "@numba.vectorize\ndef USED(x): return x * $",
    "numba_guvectorize": "@numba.guvectorize('(n)->(n)')\ndef USED(x, out): out[0] = $",
    "numba_signature": "@numba.njit(['f4(f4)', 'f8(f8)'][$ - 1])\ndef USED(x): return x",
    "numba_stencil": "@numba.stencil\ndef USED(x): return x[0] * $",
    "numba_class": "@numba.experimental.jitclass\nclass USED:\n    def __init__(self): return $",
    "binary_layout": "import struct\nUSED = struct.Struct('$f')",
    "numpy_vectorize": "USED = np.vectorize(lambda x: x * $)",
    "ufunc": "USED = [np.add, np.multiply][$ - 1]",
    "library_function": "USED = [np.mean, np.median][$ - 1]",
    "library_module": "USED = [np.fft, np.linalg][$ - 1]",
    "array": "USED = np.zeros((100, 100))[::2]\nUSED[25, 50] = $",
    "array_shape": "USED = np.zeros(4).reshape($, -1)",
    "object_array": "USED = np.array([{'a', 'b', 'c'}, $], object)",
    "masked_array": "USED = np.ma.masked_equal([1, 2], $)",
    "numpy_scalar": "USED = np.float32($), np.dtype('f4')",
    "generator_seed": "USED = np.random.default_rng($), random.Random(0)",
    "values": "USED = decimal.Decimal($), fractions.Fraction(1, 3), datetime.timedelta(1), pathlib.Path('a'), 1j",
    "containers": "USED = collections.deque([collections.defaultdict(list, a=types.MappingProxyType({1: $}))])",
    "getter": "USED = operator.itemgetter($)",
    "beside_what_has_no_state": "USED = $, threading.Lock(), logging.getLogger('a'), sys.stderr, random.random",
    "helper_constant": "import helper\ndef USED(): return helper.CONFIG",
    "helper_function": "from helper import scaled as USED",
    "helper_module": "import helper as USED",
    "helper_in_a_package": "import kit.parts.deep\ndef USED(): return kit.parts.deep.GAIN",
    "helper_imported_late": "def USED():\n    from late import gain",
    "package_imported_late": "def USED():\n    import late_kit.parts.first",
    "preset_for_setup": "GAIN = range($)\ndef USED(): return GAIN\n"
    "def set_up(self):\n    global GAIN\n    GAIN = GAIN or 3\nSETUP = set_up",
}
HELPERS = {
    "helper.py": "CONFIG = {'gain': $, 'bias': None}\ndef scaled(x): return x * CONFIG['gain']",
    "kit/parts/deep.py": "GAIN = $",
    "late.py": "from later import gain\nraise SystemExit('only a worker may import this')",
    "later.py": "gain = $",
    "late_kit/__init__.py": "raise SystemExit('only a worker may import this')",
    "late_kit/parts/first.py": "from . import second",
    "late_kit/parts/second.py": "GAIN = $",
}
TORCH_CASES = {
    "tensor": "import torch\nUSED = torch.tensor([[0, $]], dtype=torch.bfloat16).T",
    "scalar_tensor": "import torch\nUSED = torch.tensor($), torch.device('cpu'), torch.float16",
    "network": "import torch\ntorch.manual_seed($)\nUSED = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())",
    "inference_mode": "import torch\n@torch.inference_mode()\ndef USED(): return $",
    "data_frame": "import pandas\nUSED = pandas.DataFrame({'label': ['a', 'b'], 'gain': [0, $]})",
}
PRINT_KEYS = """
import importlib, json, warnings
from signreel.stages.user import user_nodes

warnings.filterwarnings("error", "every run computes")
keys = {}
for name in NAMES:
    module = importlib.import_module(f"case_{name}")
    if hasattr(module, "SETUP"):
        module.Mine.setup = module.SETUP
    try:
        keys[name] = [user_nodes(module.Mine())[0].record.digest for _ in range(2)]
    except UserWarning as warning:
        keys[name] = str(warning)
print(json.dumps(keys))
"""


def keys_of(cases, folder, number, hash_seed):
    """Each case's key, taken twice in a new process. The lines of its code move with the seed."""
    files = HELPERS | {f"case_{name}.py": HEAD + code + STAGE for name, code in cases.items()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n" * hash_seed + text.replace("$", str(number)))
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    return json.loads(run_python(f"NAMES = {list(cases)}" + PRINT_KEYS, cwd=folder, env=environment))


@pytest.mark.parametrize("cases", [CASES, pytest.param(TORCH_CASES, marks=pytest.mark.stack)], ids=["plain", "torch"])
def test_a_key_changes_with_all_that_the_stage_uses_and_with_nothing_else(cases, tmp_path):
    first = keys_of(cases, tmp_path / "first", number=1, hash_seed=1)
    again = keys_of(cases, tmp_path / "again", number=1, hash_seed=2)
    edited = keys_of(cases, tmp_path / "edited", number=2, hash_seed=1)
    assert [warning for warning in first.values() if isinstance(warning, str)] == []
    assert [name for name in cases if len({*first[name], *again[name]}) > 1] == []
    assert [name for name in cases if first[name] == edited[name]] == []


def test_what_has_no_fingerprint_is_named(tmp_path):
    cases = {
        "database": "import sqlite3\nUSED = {'db': sqlite3.connect(':memory:')}",
        "generator": "import helper\nhelper.NUMBERS = (n for n in [$])\ndef USED(): return next(helper.NUMBERS)",
        "by_name": "def USED(name): return globals()[name]",
    }
    warnings = keys_of(cases, tmp_path, number=1, hash_seed=1)
    assert "the columns of Mine again" in warnings["database"]
    assert "the Connection in USED has changed" in warnings["database"]
    assert "the generator in helper.NUMBERS has changed" in warnings["generator"]
    assert "the call of globals() in USED has changed" in warnings["by_name"]


def test_reruns_compute_a_column_only_when_it_may_have_changed(tmp_path):
    write_video(tmp_path / "source/a.mp4", moving_patch(2))
    module = """
        import dataclasses, sqlite3, signreel

        @dataclasses.dataclass
        class Config:
            gain: float

        CONFIG, MODEL, CACHE = Config(1), None, {}
        DATABASE = sqlite3.connect(":memory:")

        class Loads(signreel.Stage):
            writes = [signreel.Column("x")]

            def setup(self):
                global MODEL
                MODEL = sqlite3.connect(":memory:")

            def process(self, clip):
                return {"x": CACHE.setdefault(clip.id, CONFIG.gain * bool(MODEL))}

        class Queries(Loads):
            def process(self, clip):
                return {"x": DATABASE.execute("select 7").fetchone()[0]}
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(module))
    script = """
        import importlib, pathlib, signreel, mine

        def run(stage):
            summary = signreel.prepare("source", "out", view="whole", keep="frames", stages=[stage], workers=1)
            print(summary.kept_clips, signreel.load("out")[0]["x"])

        run(mine.Loads())
        mine.Loads().setup()
        run(mine.Loads())
        file = pathlib.Path("mine.py")
        file.write_text(file.read_text().replace("Config(1)", "Config(2.5)"))
        run(importlib.reload(mine).Loads())
        run(mine.Queries())
        run(mine.Queries())
    """
    printed = run_python(textwrap.dedent(script), cwd=tmp_path)
    assert printed.splitlines() == ["0 1.0", "1 1.0", "0 2.5", "0 7.0", "0 7.0"]


def test_a_script_may_use_numba_and_the_caches_of_functools(tmp_path):
    write_video(tmp_path / "source/a.mp4", moving_patch(2))
    script = """
        import functools, numba, signreel

        @functools.cache
        def factorial(n):
            return n * factorial(n - 1) if n else 1

        class Mine(signreel.Stage):
            writes = [signreel.Column("x")]

            @functools.cached_property
            def base(self):
                return factorial(3)

            def process(self, clip):
                return {"x": scaled(self.base)}

        for gain in (1, 1, 2):
            scaled = numba.njit(lambda x: gain * x)
            summary = signreel.prepare("source", "out", view="whole", keep="frames", stages=[Mine()], workers=1)
            print(summary.kept_clips, signreel.load("out")[0]["x"], scaled(factorial(4)))
    """
    printed = run_python(textwrap.dedent(script), cwd=tmp_path)
    assert printed.splitlines() == ["0 6.0 24", "1 6.0 24", "0 12.0 48"]
