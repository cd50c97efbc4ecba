import runpy
from pathlib import Path


def test_it_learns_to_recite(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/char_rnn.py", run_name="__main__")
    *_, last_loss, recital = capsys.readouterr().out.splitlines()
    assert float(last_loss.split()[-1]) < 0.3
    assert recital.startswith("Four score and seven years ago our fathers brought forth")
