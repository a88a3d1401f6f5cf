"""A real, very small model, started the way a user would."""

import contextlib
import subprocess
import tomllib
from pathlib import Path

import pytest

LOCAL_MODEL = Path(__file__).parents[2] / "deploy" / "local-model"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
DOWNLOAD_REFUSED = 3


@contextlib.contextmanager
def local_ollama():
    """Yields the settings that deploy/local-model printed, as text."""
    # On a busy machine, one thread is faster than several.
    command = [LOCAL_MODEL, "--hf", REPOSITORY, "--threads", "1", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            printed = ""
            for line in script.stdout:
                printed += line
                if "base_url" in line:
                    break
            else:
                if script.wait() == DOWNLOAD_REFUSED:
                    pytest.skip(f"model download refused: {REPOSITORY}")
                pytest.fail(f"deploy/local-model exited with status {script.returncode}")
            yield printed
        finally:
            script.terminate()


def model_and_url(printed):
    settings = tomllib.loads(printed)
    return settings["model"], settings["model_providers"]["ollama"]["base_url"]
