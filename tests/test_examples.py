import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXPECTED = {
    "pruned_ensemble": r"merged into \d+ \(entropy.*weight.*compiled.*Test RMSE: [3-7]\.",
    "symbolic_regression_before": r"\bx\b",
    "symbolic_regression_after": r"\bx\b",
    "composing_toolboxes": r"compiled\n.*python select: .*compiled\n",
    "custom_pruning": r"\(close\).*\(twice the best error\)",
    "gsgp_with_ea_simple": r"test RMSE [0-2]\.",
    "typed_gp": r"compiled .*if_else",
    "migration": r"member 3",
    "seeding_gsgp": r"from champions",
    "resuming": r"generation 20\n.*'gen': 40",
    "plotting": r"history\.png.*timeline\.png.*similarity\.png",
}


@pytest.mark.filterwarnings("ignore:A class named")
@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_examples(path, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    runpy.run_path(str(path))
    assert re.search(EXPECTED[path.stem], capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/from-deap.md", "docs/callbacks.md", "docs/estimators.md", "docs/plots.md"],
)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    assert blocks
    exec("\n".join(blocks), {})
