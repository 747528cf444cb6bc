"""MkDocs hooks that add what docs/ does not hold: the README, the two references, and the sources that pages link to.

Pages link by their paths in the repository, so that they also read well there. Such links are redirected here.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PYTHON_MODULES = ["fusible", "fusible.torch", "fusible.onnxruntime"]
# Code comes first, so that what looks like a link inside it is left alone.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?!https?:)(?P<path>[^)#\s]+)", re.DOTALL)


def page_of(path):
    """Where a file or folder of the repository lies in the site."""
    if path == ROOT / "README.md":
        return Path("index.md")
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS)
    return Path("source", f"{path.relative_to(ROOT)}.md")


def markdown_of(path):
    """A page as it is, a source file as a listing, and a folder as links to its entries."""
    if path.suffix == ".md":
        return path.read_text()
    if path.is_dir():
        names = sorted(entry.name for entry in path.iterdir() if entry.is_dir() or entry.suffix)
        body = "\n".join(f"- [`{name}`]({name})" for name in names if not name.startswith((".", "__", "build")))
    else:
        body = f"````{path.suffix[1:]}\n{path.read_text()}\n````"
    return f"---\nsearch: {{exclude: true}}\n---\n# {path.relative_to(ROOT)}\n\n{body}\n"


def redirected(path, linked):
    """The Markdown of `path` with its links as the site needs them. Appends their targets to `linked`."""

    def redirect(match):
        if not match["path"]:
            return match[0]
        target = ((path if path.is_dir() else path.parent) / match["path"]).resolve()
        if not target.exists():
            return match[0]  # MkDocs reports it
        linked.append(target)
        return "](" + os.path.relpath(page_of(target), page_of(path).parent)

    return CODE_OR_LINK.sub(redirect, markdown_of(path))


def cpp_reference(config):
    with tempfile.TemporaryDirectory() as folder:
        settings = f'{(DOCS / "site/Doxyfile").read_text()}OUTPUT_DIRECTORY = "{folder}"\n'
        subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=ROOT, check=True)
        for path in sorted(Path(folder).rglob("*.*")):
            yield File.generated(config, str(path.relative_to(folder)), content=path.read_bytes())


def on_files(files, config):
    pending = [ROOT / "README.md"]
    for page in files.documentation_pages():
        page.content_string = redirected(DOCS / page.src_uri, pending)
    while pending:
        path = pending.pop()
        uri = str(page_of(path))
        if files.get_file_from_path(uri) is None:
            content = redirected(path, pending)
            files.append(File.generated(config, uri, content=content, inclusion=InclusionLevel.NOT_IN_NAV))

    reference = "# Python reference\n" + "".join(f"\n::: {module}\n" for module in PYTHON_MODULES)
    files.append(File.generated(config, "python-reference.md", content=reference))
    for file in cpp_reference(config):
        files.append(file)
    return files
