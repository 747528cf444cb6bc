"""The C++ library, as python/src binds it. A value of a graph is an integer, and an absent one is None."""

import enum
from builtins import bool as Bool
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

version: str

class Error(ValueError):
    """Bad rules, options, models or arguments."""

class NeedsValue(Exception):
    """`op_graph` cannot leave open the number that the message names."""

class DType(enum.Enum):
    f64 = 0
    f32 = 1
    f16 = 2
    bf16 = 3
    f8e4m3 = 4
    f8e4m3fnuz = 5
    f8e5m2 = 6
    f8e5m2fnuz = 7
    f8e8m0 = 8
    f4e2m1 = 9
    i64 = 10
    i32 = 11
    i16 = 12
    i8 = 13
    int4 = 14
    u64 = 15
    u32 = 16
    u16 = 17
    u8 = 18
    uint4 = 19
    bool = 20
    unknown = 21

class Size:
    """A polynomial over symbols. A constant one reaches Python as an `int`."""

    def __init__(self, value: int, /) -> None: ...
    @staticmethod
    def symbol(name: str, /) -> Size: ...
    def __add__(self, other: Size, /) -> Size: ...
    def __mul__(self, other: Size, /) -> Size: ...
    def __floordiv__(self, other: Size, /) -> Size: ...
    def __mod__(self, other: Size, /) -> Size: ...
    def min(self, other: Size, /) -> Size: ...
    def max(self, other: Size, /) -> Size: ...
    @property
    def symbols(self) -> list[str]: ...
    @property
    def name(self) -> str:
        """Empty unless this is a lone symbol."""
    def evaluate(self, values: Mapping[str, Any], minimum: Any, maximum: Any, /) -> Any: ...

class TensorType:
    def __init__(
        self, dtype: DType = ..., shape: Sequence[Size] | None = None, strides: Sequence[Size] = ()
    ) -> None: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def is_known(self) -> Bool: ...
    @property
    def shape(self) -> list[int | Size]: ...
    @property
    def strides(self) -> list[int | Size]:
        """Empty when dense and row-major."""

def primitives() -> list[str]: ...

class Node:
    op: str
    """A primitive, a foreign operator or "region"."""
    inputs: list[int]
    outputs: list[int]
    attributes: dict[str, Any]

class Tensor:
    """Dense, in host memory. One with no type stands for an input's default."""

    dtype: DType
    shape: list[int]
    def __init__(self, dtype: DType = ..., shape: Sequence[int] = ..., data: Any = ..., /) -> None: ...
    def bytes(self) -> bytearray: ...

class Graph:
    name: str
    inputs: list[int]
    outputs: list[int]
    symbols: list[str]
    def nodes(self) -> list[Node]: ...
    def type(self, value: int, /) -> TensorType: ...
    def value_name(self, value: int, /) -> str: ...
    def rename(self, value: int, name: str, /) -> None: ...
    def copy(self) -> Graph: ...
    def narrow(self, bounds: Mapping[str, tuple[int | None, int | None]], conditions: Sequence[str], /) -> list[str]:
        """Gives the symbols that those name."""

class GraphBuilder:
    def __init__(self, rules: RuleSet, /) -> None: ...
    def bound(self, symbol: str, least: int, most: int | None) -> None: ...
    def divisor(self, symbol: str, divisor: int, /) -> None: ...
    def input(self, name: str, type: TensorType, /) -> int: ...
    def add(
        self,
        op: str,
        inputs: Sequence[int | None],
        attributes: Mapping[str, Any],
        results: Sequence[TensorType] = (),
        tag: int = 0,
        name: str = "",
        location: str = "",
        has_effects: Bool = False,
    ) -> list[int]: ...
    def scalar(self, number: float, dtype: DType, /) -> int: ...
    def constant(self, tensor: Tensor, /) -> int: ...
    def weight(self, name: str, type: TensorType, loader: Callable[[], Tensor] | None = None) -> int: ...
    def type(self, value: int, /) -> TensorType: ...
    def name(self, value: int, /) -> str: ...
    def describe(self, value: int, name: str, known: TensorType, /) -> None:
        """Gives the value a name if it has none, and the layout that the host knows."""
    def output(self, name: str, value: int, /) -> None: ...
    def finish(self) -> Graph: ...

class Parameter:
    name: str
    is_variadic: Bool
    is_out: Bool
    is_attribute: Bool

class RuleSet:
    warnings: list[str]
    ops: list[str]
    users_rules: list[str]
    files: list[Path]
    def parameters(self, op: str, /) -> list[Parameter] | None: ...

class Loader:
    def define(self, name: str, function: Callable[..., Any], /) -> None: ...
    def add_file(self, file: Path, /) -> None: ...
    def add_text(self, name: str, text: str, /) -> None: ...
    def load(self, standard_rules: Bool, checks_graphs: Bool, declare: Callable[[str], str | None], /) -> RuleSet: ...

def formatted(name: str, text: str, /) -> str: ...
def formatted_file(file: Path, /) -> str: ...
def find_conflicts(
    rules: RuleSet, limit: int, /
) -> list[tuple[Literal["overlap", "undo", "endless"], list[str], Bool, str, str]]: ...
def run_tests(rules: RuleSet, only: str, /) -> list[tuple[str, str, list[str]]]: ...

class HostValue:
    kind: Literal["absent", "input", "result", "added"]
    owner: int
    index: int
    value: int

class AddedOp:
    id: int
    op: str
    inputs: list[HostValue]
    attributes: dict[str, Any]
    results: list[TensorType]

class Replacement:
    old: HostValue
    new: HostValue

class Edit:
    rule: str
    action: Literal["fuse", "rewrite"]
    added: list[AddedOp]
    replaced: list[Replacement]
    removed: list[int]
    withdrawn: list[int]

class RewriteResult:
    graph: Graph
    edits: list[Edit]
    report: str
    def region(self, added: AddedOp, /) -> Graph: ...

class Settings:
    def __init__(
        self,
        rules: RuleSet,
        values: Mapping[str, Any],
        pipeline: str,
        disabled: Sequence[str],
        target: str,
        simulate: Bool,
        exact: Bool,
        forces_cores: Bool,
        weighs_small_products: Bool,
        tune: Bool,
        kernels_from: Path | None,
        check: Callable[[Graph], str | None],
        timer: Callable[[Graph], tuple[float, float] | None] | None,
    ) -> None: ...

def fingerprint(rules: RuleSet, settings: Settings, /) -> str: ...
def rewrite(graph: Graph, rules: RuleSet, settings: Settings, limit: int | None) -> RewriteResult: ...

class WhyResult:
    text: str
    json: str
    def dot(self) -> str: ...
    def html(self, title: str, settings: Settings, trace: str, /) -> str: ...

def find_matches(
    graph: Graph, rules: RuleSet, settings: Settings, value: Callable[[str, TensorType], Any], /
) -> list[tuple[str, Literal["fuse", "rewrite"], list[str], list[str], dict[str, Any]]]: ...
def why(graph: Graph, rules: RuleSet, settings: Settings, rule: str, at: str, limit: int, /) -> WhyResult: ...
def trace(
    graph: Graph, rules: RuleSet, settings: Settings, rule: str, at: str, as_json: Bool, /
) -> tuple[list[str], str]: ...
def extract(graph: Graph, rules: RuleSet, start: Sequence[str], to: Sequence[str], name: str, /) -> str: ...
def suggest(
    graph: Graph, rules: RuleSet, settings: Settings, limit: int, profile: str, sizes: Mapping[str, int], /
) -> tuple[str, str]: ...

class Finding:
    """It has the fields of `fusible.Finding`."""

def verify_model(
    graph: Graph, rules: RuleSet, settings: Settings, inputs: Sequence[Tensor] | None, seed: int, trials: int
) -> list[Finding]: ...
def verify_rules(
    rules: RuleSet, settings: Settings, standard_ones: Bool, seed: int, trials: int, /
) -> list[Finding]: ...

class Bisection:
    def text(self, file: str, /) -> str: ...
    def json(self, file: str, /) -> str: ...
    def save(self, file: str, /) -> None: ...

def check_culprit_file(file: str, /) -> None: ...
def bisect_model(
    graph: Graph,
    rules: RuleSet,
    settings: Settings,
    inputs: Sequence[Tensor] | None,
    seed: int,
    judge: Callable[[int], str | None] | None,
) -> Bisection:
    """The judge is told how many matches to apply, and gives the problem, if there is one."""

def bisect_command(command: str, slower: Bool, /) -> Bisection: ...

class OnnxModel:
    graph: Graph
    external_data_files: list[Path]
    @staticmethod
    def load(rules: RuleSet, file: Path, /) -> OnnxModel: ...
    @staticmethod
    def parse(rules: RuleSet, data: bytes, /) -> OnnxModel: ...
    @staticmethod
    def load_for_runtime(
        rules: RuleSet, file: Path, data: bytes | None, probe: Callable[[bytes, Path | None], object], /
    ) -> OnnxModel: ...
    def for_kernels(self, rules: RuleSet, names_agree: Bool, /) -> OnnxModel: ...
    def save(self, graph: Graph, file: Path, /) -> None: ...
    def serialize_for_runtime(self, graph: Graph, /) -> tuple[bytes, Path | None]: ...
    def serialize(self, graph: Graph, /) -> bytes: ...

class GraphFile:
    graph: Graph
    rules: RuleSet
    values: dict[str, Any]
    pipeline: str
    disabled: list[str]
    target: str
    exact: Bool
    forces_cores: Bool
    weighs_small_products: Bool
    @staticmethod
    def load(rules: RuleSet, file: Path, values: Mapping[str, Any], /) -> GraphFile: ...
    @staticmethod
    def parse(rules: RuleSet, text: str, name: str, /) -> GraphFile: ...

def is_kernel_folder(path: Path, /) -> Bool: ...

class KernelFolder:
    graph: Graph
    target: str
    path: Path
    @staticmethod
    def load(path: Path, /) -> KernelFolder: ...

class KernelSummary:
    name: str
    uses: int
    threads: int
    registers: int
    shared_bytes: int
    spilled_bytes: int

def with_kernel_operators(graph: Graph, is_exact: Bool, /) -> Graph: ...
def defer_to_onnxruntime(settings: Settings, rules: RuleSet, /) -> None: ...
def write_file(file: Path, text: str, /) -> None:
    """A failure leaves the old file whole."""

def check_inputs(graph: Graph, inputs: Sequence[Tensor], /) -> None: ...
def write_kernels(
    model: Graph, rewritten: Graph, rules: RuleSet, settings: Settings, folder: Path, name: str, weights: Bool | None, /
) -> tuple[list[KernelSummary], str]:
    """Also gives their explanation, as JSON."""

def bench(rewritten: Graph, rules: RuleSet, settings: Settings, sizes: Mapping[str, int], /) -> str: ...
def execute(rewritten: Graph, rules: RuleSet, settings: Settings, inputs: Sequence[Tensor], /) -> list[Tensor]: ...
def target_for(arch: str, /) -> str:
    """The target whose kernels that chip runs, or "" if there is none."""

def why_no_kernels(target: str, /) -> str:
    """Why this machine cannot compile and load kernels for the target, and what to install; "" if it can."""

def add_package_folder(folder: str | Path, /) -> None:
    """Where pip may have installed NVRTC."""

def check_target(name: str, /) -> None: ...
def default_target() -> str: ...
def compile_jobs() -> int: ...
def kernel_count() -> int:
    """Compiled or taken from the cache, since the process began."""

def op_graph(
    rules: RuleSet,
    op: str,
    tensors: Sequence[TensorType | None],
    attributes: Mapping[str, Any],
    open: Sequence[str],
    result_dtypes: Mapping[int, DType],
    exact: Bool,
    /,
) -> Graph:
    """The graph of a call. Its last inputs are the numbers that `open` names."""

def describe(
    region: Graph, strides: Sequence[Sequence[int | Size]], orders: Sequence[Sequence[int]], fresh: Sequence[int] = ()
) -> str: ...
def describe_in_pieces(region: Graph, cut: int, pieces: int, /) -> str: ...

class Region:
    graph: Graph
    given_sizes: list[str]
    def __init__(self, description: str, exact: Bool, /) -> None: ...
    def unfused(self) -> Graph: ...
    def tune(self) -> None: ...
    def store(self, target: str, by_value: list[int], sizes: dict[str, int], folder: Path, /) -> None: ...
    def restore(self, target: str, by_value: list[int], folder: Path, /) -> None: ...
    def compile_ahead(self, target: str, /) -> None: ...
    def is_compiled(self, target: str, /) -> Bool: ...

class Binding:
    def __init__(
        self,
        region: Region,
        target: str,
        sizes: Sequence[int],
        allocator: Callable[[DType, list[int]], Any],
        numbers: Sequence[int],
        /,
    ) -> None: ...

class Launcher:
    def __init__(self, torch: ModuleType, bind: Callable[[tuple[Any, ...]], Binding], /) -> None: ...
    def launch(self, arguments: tuple[Any, ...], is_direct: Bool, /) -> list[Any] | None: ...
    def launch_into(self, arguments: tuple[Any, ...], outputs: list[Any], /) -> None: ...
