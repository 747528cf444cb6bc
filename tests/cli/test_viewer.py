"""The HTML view, in a real browser."""

import html
import json
import re
import shutil
import subprocess

import pytest
from test_pattern_debug import CUBED, DATA, ODD_GRAPH, ODD_NAME

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not BROWSER, reason="neither chromium nor google-chrome is installed")

HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => document.querySelector(selector).textContent;
const click = (selector) => document.querySelector(selector).dispatchEvent(new MouseEvent("click"));
const inView = (selector) => {
  const { top, bottom } = document.querySelector(selector).getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight;
};
"""


def in_browser(page, script):
    """Opens the page, runs the script after the page's own, and gives what that leaves in `seen`."""
    driver = f"const seen = {{}}; {HELPERS} {script}; document.body.textContent = JSON.stringify(seen)"
    page.write_text(page.read_text() + f"<script>{{ {driver} }}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1400,800", "--dump-dom"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [BROWSER, *flags, f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_the_deep_model_can_be_walked(pattern_debug, write, tmp_path):
    model = DATA / "models" / "llama32_dynamo18_f32.onnx"
    pattern_debug("why", model, "-p", write("mine.fuse", CUBED), "--html", "why.html")
    seen = in_browser(
        tmp_path / "why.html",
        """
        seen.marked = text("#detail mark");
        seen.fix = text("#detail ins");
        seen.faults = all("#before .fault").length;
        click("#previous");
        seen.last = [text("#place"), inView("#before .fault.lit"), inView("#after .lit")];
        click("#after .taken");
        seen.region = [text("#detail h3"), all("#before .picked").length > 1, inView("#before .picked")];
        const search = document.querySelector("#search");
        search.value = "node_silu_17";
        search.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
        seen.found = [text("#node p"), inView("#before .picked")];
        """,
    )
    assert (seen["marked"], seen["fix"], seen["faults"]) == ("3", "const c", 65)
    assert seen["last"] == ["Place 65 of 65: node_pow_65", True, True]
    assert seen["region"] == ["rms_norm fired", True, True]
    assert seen["found"] == ["node_silu_17 (onnx::Mul)", True]


def test_a_name_is_no_markup(pattern_debug, write, tmp_path):
    pattern_debug("trace", write("odd.fuse", ODD_GRAPH), "--rule", "rms_norm", "--html", "trace.html")
    seen = in_browser(
        tmp_path / "trace.html",
        """
        seen.place = text("#place");
        click("#show-trace");
        seen.trace = text("#detail");
        seen.images = all("img").length;
        """,
    )
    assert seen["place"] == f"Place 1 of 1: {ODD_NAME}"
    assert "expected the constant 2, found 4" in seen["trace"]
    assert seen["images"] == 0
