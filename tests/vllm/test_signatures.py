"""dialects/vllm.fuse against the operators of the installed release."""

import ast
import re
from pathlib import Path

import pytest
import torch
import vllm
import vllm.ir
from packaging.version import Version
from plain_cpu.operators import wheel_schemas
from vllm.ir.op import IrOp

from fusible.torch import _schemas
from fusible.torch._graphs import TorchPipeline

DIALECT = (Path(__file__).parents[2] / "patterns/dialects/vllm.fuse").read_text()
RELEASE = Version(vllm.__version__)
DECLARED = re.findall(r"^extern op ([\w:]+)", DIALECT, re.MULTILINE)

# What the dialect declares for other releases than these.
OLDER_THAN_0_25 = """
    vllm::rocm_aiter_rms_norm vllm::rocm_aiter_rmsnorm2d_fwd_with_add vllm::triton_per_token_group_quant_fp8
""".split()
NEWER_THAN_0_25 = """
    _C::situ_and_mul _C::relu_squared _C::rotary_embedding_out vllm::fused_qk_norm_rope_and_unified_kv_cache_update
    vllm_ir::gelu_and_mul_sparse vllm_ir::rotary_embedding vllm_ir::rotary_embedding_query_only
""".split()


@pytest.fixture(scope="module")
def python_schemas():
    """Many are registered only on another platform, so they are read as vLLM would: from their functions."""
    schemas = {}
    for file in Path(vllm.__file__).parent.rglob("*.py"):
        if "direct_register_custom_op(" in (text := file.read_text()):
            schemas |= registered_in(text, {name.removeprefix("vllm::") for name in DECLARED})
    return schemas


def registered_in(source, names):
    tree, schemas = ast.parse(source), {}
    functions = {it.name: it for it in reversed(list(ast.walk(tree))) if isinstance(it, ast.FunctionDef)}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "direct_register_custom_op":
            given = {it.arg: it.value for it in call.keywords}
            if (name := getattr(given.get("op_name"), "value", None)) in names:
                function = functions[ast.unparse(given["op_func"])]
                function.body, function.decorator_list = [ast.Pass()], []
                scope = {"torch": torch, "LayerNameType": str}
                exec(ast.unparse(function), scope)
                mutated = ast.literal_eval(given["mutates_args"]) if "mutates_args" in given else []
                schemas[f"vllm::{name}"] = name + torch.library.infer_schema(scope[function.name], mutates_args=mutated)
    return schemas


def installed_schemas(name, python_schemas):
    """Each overload."""
    namespace, _, base = name.partition("::")
    if namespace == "vllm_ir":
        return [IrOp.registry[base].torch_op._schema] if base in IrOp.registry else []
    if namespace == "_C":
        texts = [text for overload, text in wheel_schemas().items() if overload.partition(".")[0] == base]
    else:
        texts = [python_schemas[name]] if name in python_schemas else []
    return list(map(torch._C.parse_schema, texts))


@pytest.fixture(scope="module")
def rules():
    return TorchPipeline({}).rules


def declared_results(name):
    """How many of its own."""
    signature = re.search(rf"^extern op {name}\(.*?\)(.*?)(=|\{{|$)", DIALECT, re.MULTILINE | re.DOTALL)
    return signature[1].count("[")


@pytest.mark.parametrize("name", DECLARED)
def test_a_declaration_has_the_installed_signature(name, rules, python_schemas):
    schemas = installed_schemas(name, python_schemas)
    assert bool(schemas) != (name in OLDER_THAN_0_25 or (name in NEWER_THAN_0_25 and RELEASE < Version("0.26")))
    parameters = {it.name: it for it in rules.parameters(name)}
    for schema in schemas:
        assert {it.name for it in schema.arguments} <= parameters.keys()
        for argument in schema.arguments:
            parameter = parameters[argument.name]
            assert parameter.is_attribute != _schemas.takes_tensors(argument), argument.name
        check_defaults(name, schema)
        # Rules see an operator's own results and then what it writes, so those may trade places between releases.
        written = [it for it in parameters if re.search(rf"\b(in)?out {it}\b", signature_of(name))]
        mutated = [it.name for it in schema.arguments if _schemas.is_mutated(it)]
        assert set(mutated) <= set(written)
        assert len(schema.returns) + len(mutated) == max(declared_results(name) + len(written), 1)


def signature_of(name):
    return re.search(rf"^extern op {name}\((.*?)\)", DIALECT, re.MULTILINE | re.DOTALL)[1]


def check_defaults(name, schema):
    """A graph leaves out an argument that is at its default."""
    declared = dict(re.findall(r"(\w+)(?:: \w+)? = ([^,\s]+)", signature_of(name)))
    for argument in schema.arguments:
        if argument.has_default_value() and declared.get(argument.name, "none") != "none":
            assert declared[argument.name].strip('"') == str(argument.default_value).lower(), argument.name
    assert all(it.name in declared for it in schema.arguments if it.has_default_value())


def test_every_operator_of_the_ir_is_declared():
    assert {f"vllm_ir::{name}" for name in IrOp.registry} <= set(DECLARED)
