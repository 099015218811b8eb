"""The code in the README and the manual runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(code_of(page))
    run = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=900
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if f"({path})" not in readme] == []


def test_the_worked_example_shows_the_ir_that_its_rule_gives(tmp_path):
    def operations(text):
        """Without what any change to the kernel, or another processor, would renumber."""
        lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
        return re.sub(r"(%|block|stack|<)\d+", r"\1", "\n".join(lines))

    page = ROOT / "docs" / "design.md"
    script = tmp_path / "page.py"
    script.write_text(code_of(page))
    environment = os.environ | {"BATCHSIM_DUMP": "pruned,vectorised"}
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    plain, vectorised = re.findall(r"^```text\n(.*?)^```", page.read_text(), re.M | re.S)
    assert operations(plain) in operations(run.stderr)
    assert operations(vectorised) in operations(run.stderr)


def test_the_api_reference_is_current():
    stored = reference.PAGE.read_text(encoding="utf-8")
    assert stored == reference.page(), "run: python scripts/reference.py"
