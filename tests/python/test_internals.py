"""PyTorch's private names: what Fusible needs of each, and that only `_internals` reaches for them."""

import ast
import inspect
import re
import threading
from pathlib import Path

import pytest
import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

import fusible
from fusible.torch import _internals

aten = torch.ops.aten
PACKAGE = Path(fusible.__file__).parent
MODULES = {str(file.relative_to(PACKAGE)): ast.parse(file.read_text()) for file in sorted(PACKAGE.rglob("*.py"))}
INTERNALS = MODULES.pop("torch/_internals.py")
OPERATOR = re.compile(r"(aten|prims|torch\.ops)\b")  # their names are those of their schemas
OF_VLLM = {"layer._enforce_enable"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_private_import(node, alias):
    path = f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
    return path[0] in ("torch", "functorch") and any(map(is_private, path))


def private_imports(tree):
    imports = (node for node in tree if isinstance(node, ast.Import | ast.ImportFrom))
    return [it.asname or it.name for node in imports for it in node.names if is_private_import(node, it)]


def members_of_our_classes():
    nodes = [node for tree in MODULES.values() for node in ast.walk(tree)]
    members = [member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body]
    return {it.name for it in members if isinstance(it, ast.FunctionDef)} | {
        it.target.id for it in members if isinstance(it, ast.AnnAssign)
    }


def private_names(tree, ours=frozenset()):
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    foreign = [ast.unparse(it) for it in attributes if is_private(it.attr) and it.attr not in ours]
    used = [it for it in foreign if not (re.fullmatch(r"self\.\w+", it) or OPERATOR.match(it) or it in OF_VLLM)]
    return private_imports(ast.walk(tree)) + used


@pytest.mark.parametrize(
    "code",
    [
        "import torch._dynamo",
        "from torch._ops import A",
        "from torch.utils import _pytree",
        "torch._C.f()",
        "op._schema",
    ],
)
def test_a_private_name_is_found(code):
    assert len(private_names(ast.parse(f"def f():\n {code}"))) == 1


def test_no_other_module_uses_a_private_name():
    ours = members_of_our_classes()
    assert {name: found for name, tree in MODULES.items() if (found := private_names(tree, ours))} == {}


def test_each_member_that_the_package_names_is_there():
    """Such as `joint_graph.pointless_convert`, which only some graphs reach."""
    names, checked = set(private_imports(INTERNALS.body)), set()
    for node in (node for tree in MODULES.values() for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
        first, *rest = ast.unparse(node).split(".")
        if first in names - {"V"} and all(map(str.isidentifier, rest)):  # what `V` holds depends on a compilation
            checked.add(node.attr)
            eval(ast.unparse(node), vars(_internals))
    assert "pointless_convert" in checked


def takes(*args, **kwargs):
    return lambda function: inspect.signature(function).bind(*args, **kwargs).arguments


def has(members):
    return lambda owner: all(hasattr(owner, name) for name in members.split())


def traced(function=lambda x: x.neg().relu()):
    return make_fx(function, tracing_mode="fake")(torch.ones(2))


def changes(question, context):
    before = question()
    with context:
        return not before and bool(question())


def fake():
    return _internals.FakeTensorMode().from_tensor(torch.ones(2))


def without_fakes(context):
    with _internals.FakeTensorMode(), context():
        return type(torch.ones(1)) is torch.Tensor


def records_no_gradient(context):
    with torch.enable_grad(), context():
        return not torch.ones(1, requires_grad=True).neg().requires_grad


def dispatches_in_python(context):
    before = torch._C._dispatch_tls_local_include_set()
    with context():
        return (torch._C._dispatch_tls_local_include_set() - before).has(torch.DispatchKey.PythonDispatcher)


def sees_vmap(question):
    answers = [question()]
    torch.vmap(lambda x: (answers.append(question()), x)[1])(torch.ones(2))
    return answers == [False, True]


def sees_erasure(question):
    graph = fx.Graph()
    node = graph.placeholder("x")
    before = question(node)
    graph.erase_node(node)
    return (before, question(node)) == (False, True)


def sorts(sort):
    graph = traced().graph
    _, first, second, _ = graph.nodes
    first.prepend(second)
    sort(graph)
    return first < second


def copies_nesting(copy):
    module, graph = traced(lambda x: {"y": x}), fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    copy(module.graph, graph)
    return fx.GraphModule(module, graph)(torch.ones(2)).keys() == {"y"}


def hooked():
    module = torch.nn.Identity()
    module.register_forward_pre_hook(print)
    module.register_forward_pre_hook(repr, with_kwargs=True)
    return module


def drops_hooks(drop):
    drop(vars(module := hooked()))
    return not list(_internals.forward_pre_hooks(module))


def folds(fold):
    module = fx.GraphModule({}, fx.Graph())
    module.register_buffer("weight", torch.rand(2))
    graph = module.graph
    graph.output(graph.call_function(aten.neg.default, (graph.get_attr("weight"),)))
    fold(module)
    return not graph.find_nodes(op="call_function", target=aten.neg.default)


def at_compile_time(question):
    """The answer in the middle of Dynamo's trace of a function that has a tensor `x` and has changed a list."""
    answers, log = [], []

    def observe(context):
        answers.append(question(context))

    def function(x):
        log.append(1)
        _internals.comptime(observe)
        return x + 1

    torch.compile(function, backend="eager", fullgraph=True)(torch.ones(1))
    return answers[0]


def mutations(context):
    effects = _internals.traced_output(context).side_effects
    return [type(it.mutation_type) for it in _internals.modified_variables(effects)]


def has_what_a_trace_reads(output):
    return (
        has("guards global_scope")(output)
        and has("traced_code fw_metadata")(output.tracing_context)
        and has("tensor_hooks id_to_variable store_attr_mutations is_modified")(output.side_effects)
    )


def switches_gradients(switches):
    def function(x):
        with torch.no_grad():
            x = x + 1
        with torch.inference_mode():
            return x + 1

    with torch.enable_grad():
        graph = _internals.dynamo.export(function)(torch.ones(1)).graph_module.graph
    return {node.target for node in graph.nodes} >= set(switches)


def finds_outermost_module(find):
    class Ask(_internals.CustomGraphPass):
        def __call__(self, graph):
            found.append(find())

        def uuid(self):
            return None

    found, module = [find()], traced()
    mode = _internals.detect_fake_mode([node.meta.get("val") for node in module.graph.nodes])
    with _internals.inductor.config.patch(post_grad_custom_pre_pass=Ask()), _internals.V.set_fake_mode(mode):
        _internals.compile_fx._recursive_post_grad_passes(module)
    return found == [None, module]


def resolves_groups(resolve):
    with pytest.raises((RuntimeError, ValueError), match="no such group"):
        resolve("no such group")
    return True


def knows_boxed_calls(question):
    from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu

    unpacks_lists = "toTensorList()" in inspect.getsource(inspect.getmodule(CppWrapperCpu))
    return question(CppWrapperCpu, torch.ops.fusible.region.default) == unpacks_lists


def keeps_a_product_with_zero(context):
    def has_product():
        module = traced(lambda x: x * 0)
        with module.graph.find_nodes(op="placeholder")[0].meta["val"].fake_mode:
            _internals.joint_graph.constant_fold_uniform_value(module)
        return module.graph.find_nodes(op="call_function", target=aten.mul.Tensor)

    with context():
        return has_product()


_ = None  # any argument
NEEDS = {
    # PyTorch's core
    "OpOverload": lambda it: isinstance(aten.neg.default, it),
    "OpOverloadPacket": lambda it: isinstance(aten.neg, it),
    "HigherOrderOperator": lambda it: isinstance(torch.ops.higher_order.cond, it),
    "auto_functionalized": lambda it: it is torch.ops.higher_order.auto_functionalized,
    "auto_functionalized_v2": lambda it: it is torch.ops.higher_order.auto_functionalized_v2,
    "schema_of": lambda it: [each.name for each in it(aten.add.Tensor).arguments] == ["self", "other", "alpha"],
    "is_alias_of": lambda it: it(x := torch.ones(2), x[1:]) and not it(x, x.clone()),
    "empty_strided_cpu": lambda it: it((2, 3), (1, 2), torch.int8).stride() == (1, 2),
    "below_autograd": records_no_gradient,
    "dispatch_mode_count": lambda it: changes(it, _internals.FakeTensorMode()),
    "enable_python_dispatcher": dispatches_in_python,
    "are_functorch_transforms_active": sees_vmap,
    "may_have_tangents": lambda it: changes(it, torch.autograd.forward_ad.dual_level()),
    "forward_pre_hooks": lambda it: list(it(hooked())) == [(print, False), (repr, True)],
    "drop_forward_pre_hooks": drops_hooks,
    "process_group": resolves_groups,
    "symmetric_memory": lambda it: takes(_, dtype=_, device=_)(it().empty) and takes(_, _)(it().rendezvous),
    "tree_flatten": lambda it: it({"a": (1, 2)})[0] == [1, 2] and it([1])[1] != it((1,))[1],
    "tree_leaves": lambda it: it([1, {"a": (None, 3)}]) == [1, None, 3],
    "tree_map": lambda it: it(str, [1, (2,)]) == ["1", ("2",)],
    "tree_map_only": lambda it: it(int, str, [1, 2.0]) == ["1", 2.0],
    "sympy_functions": lambda it: it.FloorDiv(7, 2) == 3,
    # FX and fake tensors
    "is_erased": sees_erasure,
    "copy_signature": copies_nesting,
    "stable_topological_sort": sorts,
    "FakeTensor": lambda it: isinstance(fake(), it) and has("fake_mode fake_device")(fake()),
    "FakeTensorMode": takes(shape_env=_, static_shapes=True, allow_non_fake_inputs=True),
    "FakeTensorConverter": lambda it: it().from_real_tensor(_internals.FakeTensorMode(), torch.ones(3)).shape == (3,),
    "detect_fake_mode": lambda it: it([x := fake()]) is x.fake_mode,
    "disable_current_modes": without_fakes,
    "unset_fake_temporarily": without_fakes,
    # Dynamo
    "dynamo": lambda it: takes(_, tracing_mode="fake")(it.export) and has("allow_rnn")(it.config),
    "compile_lock": lambda it: isinstance(it, type(threading.RLock())),
    "comptime": lambda _: at_compile_time(lambda _: True),
    "ComptimeContext": lambda it: at_compile_time(type) is it,
    "CompileContext": lambda it: it.try_get() is None and at_compile_time(lambda _: it.try_get() is not None),
    "TracingContext": lambda it: it.try_get() is None and at_compile_time(lambda _: it.try_get() is not None),
    "traced_output": lambda it: at_compile_time(lambda context: has_what_a_trace_reads(it(context))),
    "traced_local": lambda it: at_compile_time(lambda context: it(context, "log").items[0].as_python_constant()) == 1,
    "modified_variables": lambda _: len(at_compile_time(mutations)) == 1,
    "ValueMutationExisting": lambda it: at_compile_time(mutations) == [it],
    "AttributeMutationExisting": lambda it: issubclass(it, _internals.dynamo.variables.base.AttributeMutation),
    "TensorVariable": lambda it: at_compile_time(
        lambda context: type(_internals.traced_local(context, "x").realize()) is it
    ),
    "VariableTracker": lambda it: takes(_, _, {})(it.visit),
    "Guard": lambda it: has("name")(it) and "create_fn" in inspect.signature(it).parameters,
    "guard_globals": lambda it: "___check_type_id" in it(),
    "GRADIENT_SWITCHES": switches_gradients,
    "functorch_config": has("enable_autograd_cache enable_remote_autograd_cache"),
    # Inductor
    "inductor": lambda it: "triton.cudagraphs" in it.list_options() and it.list_mode_options("default") == {},
    "compile_fx": lambda it: takes(_, _, inner_compile=_, config_patches=_)(it.compile_fx),
    "V": has("graph aot_compilation set_fake_mode"),
    "ir": lambda it: has("create codegen set_python_kernel_name")(it.FallbackKernel),
    "CollectiveKernel": lambda it: issubclass(it, _internals.ir.FallbackKernel),
    "lowering": lambda it: aten.neg.default in it.lowerings and takes(_, type_promotion_kind=_)(it.register_lowering),
    "GraphLowering": lambda it: it.decide_layout_opt(traced(), is_inference=True) is False,
    "CppMicroGemmFP32Vec": lambda it: "BLOCK_N" in it.TEMPLATE_KERNEL,
    "CustomGraphPass": lambda it: it.__abstractmethods__ == {"__call__", "uuid"},
    "get_hash_for_files": lambda it: it((__file__,)) != it((fusible.__file__,)),
    "convert_shape_to_inductor": lambda it: it([2])[0].is_Integer,
    "get_donated_idxs": lambda it: it() is None,
    "is_pointwise_use": lambda it: [*map(it, traced(lambda x: x.neg().sum()).graph.nodes)][1:3] == [True, False],
    "select_decomp_table": lambda it: aten.silu.default in it(),
    "constant_fold": folds,
    "has_frozen_params": lambda it: not it(traced()),
    "enter_freezing": lambda it: changes(_internals.inductor.freezing_utils._freezing_active, it()),
    "reinplace_inplaceable_ops_core": takes(_),
    "PatternMatcherPass": lambda it: it().apply(traced().graph) == 0 and it().patterns == {},
    "CallFunction": lambda it: it(aten.add.Tensor, alpha=2).kwargs == {"alpha": 2},
    "Match": lambda it: has("kwargs nodes ctx output_node")(it(_, _)),
    "pre_grad": lambda it: takes(_)(it.sink_cat_after_pointwise),
    "joint_graph": lambda it: takes(_, set(), set())(it.remove_no_ops) and len(it.pass_patterns) > 0,
    "post_grad": lambda it: takes(_)(it.decompose_auto_functionalized) and len(it.pass_patterns) > 0,
    "is_called_from_cpp": knows_boxed_calls,
    "without_peephole_folding": keeps_a_product_with_zero,
    "module_under_post_grad_passes": finds_outermost_module,
}
NAMES = [
    *private_imports(INTERNALS.body),
    *(node.name for node in INTERNALS.body if isinstance(node, ast.FunctionDef)),
    *(node.targets[0].id for node in INTERNALS.body if isinstance(node, ast.Assign)),
]


@pytest.mark.parametrize("name", sorted({*NAMES, *NEEDS}))
def test_a_name_does_what_fusible_needs(name):
    assert NEEDS[name](getattr(_internals, name))
