"""`fusible lsp` through a client library and through Neovim, and the TextMate grammar."""

import json
import os
import queue
import re
import subprocess
import threading
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

pytest.importorskip("lsprotocol")  # a GPU machine need not have it

from lsprotocol import converters, types
from pylsp_jsonrpc.endpoint import Endpoint
from pylsp_jsonrpc.exceptions import JsonRpcException
from pylsp_jsonrpc.streams import JsonRpcStreamReader, JsonRpcStreamWriter

CONVERTER = converters.get_converter()
WAIT = 60

RULES = """\
# A smooth ReLU.
op softplus(x) = log(1 + exp(x))
option widest = 64

rule gated {
  match y = softplus(gate: [t, n]) * silu(up) + mean(gate, axis=-1)
  where n <= widest
  fuse
}
"""


class Editor:
    """Messages go through python-lsp-jsonrpc, and lsprotocol checks each against the specification."""

    def __init__(self, program, folder):
        self.folder = folder
        self.texts = {}
        self.published = queue.Queue()
        self.server = subprocess.Popen([program, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        handlers = {types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: self.published.put}
        self.endpoint = Endpoint(handlers, JsonRpcStreamWriter(self.server.stdin).write)
        threading.Thread(target=JsonRpcStreamReader(self.server.stdout).listen, args=[self.endpoint.consume]).start()
        self.capabilities = self.request("initialize", types.InitializeParams(types.ClientCapabilities())).capabilities
        self.notify("initialized", types.InitializedParams())

    def notify(self, method, params=None):
        self.endpoint.notify(method, CONVERTER.unstructure(params))

    def request(self, method, params=None):
        result = self.endpoint.request(method, CONVERTER.unstructure(params)).result(WAIT)
        return CONVERTER.structure({"id": 0, "result": result}, types.METHOD_TO_TYPES[method][1]).result

    def uri(self, name):
        return (self.folder / name).as_uri()

    def type(self, text, name="my rules é.fuse"):
        """Opens or changes the document, and gives its diagnostics."""
        uri = self.uri(name)
        if uri in self.texts:
            change = types.TextDocumentContentChangeWholeDocument(text)
            params = types.DidChangeTextDocumentParams(types.VersionedTextDocumentIdentifier(1, uri), [change])
            self.notify("textDocument/didChange", params)
        else:
            params = types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "fuse", 0, text))
            self.notify("textDocument/didOpen", params)
        self.texts[uri] = text
        self.document = types.TextDocumentIdentifier(uri)
        return self.diagnostics(name)

    def diagnostics(self, name):
        while (params := self.published.get(timeout=WAIT))["uri"] != self.uri(name):
            pass
        return CONVERTER.structure(params, types.PublishDiagnosticsParams).diagnostics

    def ask(self, question, after):
        """Asks about the place just after the first occurrence of a text."""
        text = self.texts[self.document.uri]
        lines = text[: text.index(after) + len(after)].split("\n")
        position = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        return self.request(f"textDocument/{question}", types.TextDocumentPositionParams(self.document, position))

    def labels(self, after):
        return [item.label for item in self.ask("completion", after)]


@pytest.fixture
def editor(fusible, tmp_path):
    editor = Editor(fusible.path, tmp_path)
    try:
        yield editor
        editor.request("shutdown")
        editor.notify("exit")
        assert editor.server.wait(WAIT) == 0
    finally:
        editor.server.kill()


def corners(span):
    return span.start.line, span.start.character, span.end.line, span.end.character


def test_diagnostics_follow_the_text(editor):
    error, warning = editor.type("rule r {\r\n  match y = `𝑥` * slu(gate) * gaet\r\n  fuse\r\n}\r\n")
    assert error.message == "unknown operator 'slu'; did you mean 'silu'?"
    assert (error.severity, warning.severity) == (types.DiagnosticSeverity.Error, types.DiagnosticSeverity.Warning)
    assert corners(error.range) == (1, 19, 1, 22)
    assert not editor.type(RULES)


def test_an_unsaved_import_is_seen(editor):
    editor.type("op f(x) = exp(x)", "ops.fuse")
    assert not editor.type('\nimport "ops.fuse"\nrule r { match y = f(x) fuse }', "rules.fuse")
    assert editor.ask("definition", 'import "o').uri == editor.uri("ops.fuse")
    assert editor.ask("definition", "y = f").uri == editor.uri("ops.fuse")
    editor.type("op f(x) = expp(x)", "ops.fuse")
    (error,) = editor.diagnostics("rules.fuse")
    assert "ops.fuse:1:11: unknown operator 'expp'" in error.message
    assert corners(error.range) == (1, 7, 1, 17)


def test_hover(editor):
    editor.type(RULES)
    assert editor.capabilities.hover_provider
    assert editor.ask("hover", "= soft").contents.value == (
        "```fuse\nop softplus(x) = log(1 + exp(x))\n```\nA smooth ReLU."
    )
    assert "x * sigmoid(x)" in editor.ask("hover", "* si").contents.value
    assert "mean(x, axis, keep=true)" in editor.ask("hover", "+ me").contents.value
    assert "`n` is bound in line 6" in editor.ask("hover", "where n").contents.value
    assert "option widest = 64" in editor.ask("hover", "<= wid").contents.value
    assert "one kernel" in editor.ask("hover", "  fu").contents.value
    assert editor.ask("hover", "= 64\n") is None


def test_definitions(editor):
    editor.type(RULES)
    assert corners(editor.ask("definition", "= soft").range) == (1, 3, 1, 11)
    assert corners(editor.ask("definition", "mean(ga").range) == (5, 21, 5, 25)
    assert corners(editor.ask("definition", "<= wid").range) == (2, 7, 2, 13)
    assert editor.ask("definition", "+ me") is None
    standard = editor.ask("definition", "* si")
    lines = Path(unquote(urlparse(standard.uri).path)).read_text().splitlines()
    assert lines[standard.range.start.line].startswith("op silu(x)")


def test_the_names_after_for_are_their_own(editor):
    text = (
        "rule r {\n  match y = w * concat([pointwise(w) for w in ws])\n  where all([w != y for w in ws])\n  fuse\n}\n"
    )
    assert not editor.type(text)
    assert corners(editor.ask("definition", "pointwise(w").range) == (1, 41, 1, 42)
    assert corners(editor.ask("definition", "all([w").range) == (2, 24, 2, 25)
    assert "any number of items" in editor.ask("hover", ") fo").contents.value
    assert "pointwise(operands, op)" in editor.ask("hover", "[point").contents.value
    assert {"sum_of", "for", "ws"} <= set(editor.labels("all(["))


def test_completion_in_a_text_that_does_not_parse(editor):
    editor.type(RULES + "rule next {\n  match y = hidden * mean(onnx::Ge  # so\n\npipeline p { pass q { ga\n")
    in_call = editor.labels("mean(onnx::Ge")
    assert {"axis=", "keep=", "hidden", "softplus", "silu", "onnx::Gemm", "widest", "bf16"} <= set(in_call)
    assert not {"gate", "gated", "pipeline"} & set(in_call)
    assert corners(editor.ask("completion", "mean(onnx::Ge")[0].text_edit.range) == (10, 26, 10, 34)
    assert {"gated", "rms_norm"} <= set(editor.labels("{ ga")) and "silu" not in editor.labels("{ ga")
    assert editor.labels("# so") == []
    assert "rule" in editor.labels("\nop") and "silu" not in editor.labels("\nop")


def test_formatting(editor):
    def edits():
        params = types.DocumentFormattingParams(editor.document, types.FormattingOptions(2, True))
        return editor.request("textDocument/formatting", params)

    editor.type("op  f(x)=x+1 # é")
    assert [(corners(edit.range), edit.new_text) for edit in edits()] == [((0, 0, 0, 16), "op f(x) = x + 1  # é\n")]
    editor.type("op f(")
    assert not edits()


def test_the_server_outlives_bad_messages(editor):
    editor.server.stdin.write(b"Content-Length: 3\r\n\r\n{{{")
    for method, code in [("no/such", -32601), ("textDocument/hover", -32602)]:
        with pytest.raises(JsonRpcException) as raised:
            editor.endpoint.request(method, {}).result(WAIT)
        assert raised.value.code == code
    assert "not UTF-8" in editor.type("op f(x) = \0")[0].message
    assert editor.ask("hover", "op f(x) = \0") is None
    assert not editor.type(RULES)


def test_the_reference_names_every_primitive_and_function(editor, root):
    editor.type("op f(x) = x")
    offered = editor.ask("completion", "= ")
    own = [
        it.label
        for it in offered
        if it.kind == types.CompletionItemKind.Function and it.detail.startswith(f"{it.label}(")
    ]
    assert {"matmul", "ceil_div"} <= set(own)
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (root / "docs/language.md").read_text()))))
    assert set(own) - shown == set()


def test_neovim_with_the_shipped_set_up(fusible, root, write, tmp_path):
    file = write("mine.fuse", "op f(x)=expp(x)\n")
    script = write(
        "session.lua",
        f"""vim.cmd.edit("mine.fuse")
        vim.wait({WAIT}000, function() return #vim.diagnostic.get(0) > 0 end)
        io.write(vim.diagnostic.get(0)[1].message)
        vim.lsp.buf.format({{ timeout_ms = {WAIT}000 }})
        vim.cmd.write()""",
    )
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    done = subprocess.run(
        ["nvim", "-u", root / "editors/neovim/fuse.lua", "-l", script],
        cwd=tmp_path,
        env=os.environ | homes | {"PATH": f"{fusible.path.parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=3 * WAIT,
    )
    assert done.stdout == "unknown operator 'expp'; did you mean 'exp'?", done.stderr
    assert file.read_text() == "op f(x) = expp(x)\n"


def scopes(root, line):
    """The grammar has only one-line patterns, of which the first to match at a place wins."""
    patterns = json.loads((root / "editors/vscode/syntaxes/fuse.tmLanguage.json").read_text())["patterns"]
    whole = re.compile("|".join(f"(?P<p{index}>{it['match']})" for index, it in enumerate(patterns)))
    found = ((patterns[int(match.lastgroup[1:])], match[0]) for match in whole.finditer(line))
    return {text: pattern.get("name", "declaration").removesuffix(".fuse") for pattern, text in found}


def test_the_textmate_grammar_tells_words_apart(root):
    assert scopes(root, 'rule r { match target: f32 = my::op?(const c, w.0, "#", 1e-6) } # fuse') == {
        "rule r": "declaration",
        "match": "keyword.control",
        "target": "variable.other",
        "f32": "support.type",
        "=": "keyword.operator",
        "my::op": "support.function",
        "?": "keyword.operator",
        "const": "storage.modifier",
        "c": "variable.other",
        "w.0": "variable.other",
        '"#"': "string.quoted.double",
        "1e-6": "constant.numeric",
        "# fuse": "comment.line.number-sign",
    }


def test_the_textmate_grammar_knows_every_keyword(root):
    for keyword in set(re.findall(r"'([a-z]+)'", (root / "grammar/Fuse.g4").read_text())):
        assert not next(iter(scopes(root, f"{keyword} x").values())).startswith("variable"), keyword
