"""Coverage-guided fuzzing of one target: guided.py NAME CORPUS_FOLDER [LIBFUZZER_FLAG...]"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["treadle", "treadle_config", "treadle_core", "h11"]):
    import targets

target, corpus = getattr(targets, sys.argv[1]), Path(sys.argv[2])
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(targets.SEEDS[target]):
    (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], *sys.argv[2:]], target)
atheris.Fuzz()
