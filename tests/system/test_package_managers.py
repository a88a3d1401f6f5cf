"""pip and npm in the sandbox, through the proxy, against a registry on loopback."""

import functools
import http.server
import io
import json
import sys
import tarfile
import threading
import zipfile

import pytest

from harness.model import shell


@pytest.fixture
def registry(scratch):
    folder = scratch / "registry"
    (folder / "simple/tiny").mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        host = f"127.0.0.1:{server.server_port}"
        with zipfile.ZipFile(folder / "simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tiny.py", "")
            wheel.writestr(
                "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
            )
            wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr("tiny-1.dist-info/RECORD", "")
        package = {"name": "tiny", "version": "1.0.0"}
        with tarfile.open(folder / "tiny.tgz", "w:gz") as archive:
            entry, content = tarfile.TarInfo("package/package.json"), json.dumps(package).encode()
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        versions = {"1.0.0": package | {"dist": {"tarball": f"http://{host}/tiny.tgz"}}}
        listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        (folder / "tiny").write_text(json.dumps(listing))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield host
        server.shutdown()


def test_pip_and_npm_install_from_an_allowed_host(client, model, home, workspace, registry):
    (home / ".npmrc").write_text("//registry.invalid/:_authToken=made-up\n")
    (workspace / "package.json").write_text("{}")
    pip = f"PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip --isolated install"
    pip += " --disable-pip-version-check --no-cache-dir"
    npm = "npm install --no-audit --no-fund --no-update-notifier --cache .cache"
    model.script(
        shell(f"{pip} -t lib -i http://{registry}/simple tiny", "pip", yield_time_ms=60_000),
        shell(f"{npm} --registry http://{registry} tiny", "npm", yield_time_ms=60_000),
    )
    config = {"sandbox.allowed_hosts": [registry], "allow_login_shell": False}
    client.run_turn(client.start_thread(sandbox="workspace-write", config=config))

    assert (workspace / "lib/tiny.py").exists(), model.last.output("pip")
    assert (workspace / "node_modules/tiny/package.json").exists(), model.last.output("npm")
