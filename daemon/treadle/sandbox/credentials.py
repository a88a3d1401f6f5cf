"""Where people's keys and tokens usually lie."""

import os
from collections.abc import Mapping

_IN_HOME = """
    .ssh .gnupg .password-store .local/share/keyrings
    .aws .azure .oci .kube .docker .vault-token .terraformrc .terraform.d/credentials.tfrc.json
    .git-credentials .netrc .pgpass
    .npmrc .yarnrc.yml .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials
    .local/share/gem/credentials .local/share/uv/credentials .composer/auth.json
    .gradle/gradle.properties .m2/settings-security.xml .cache/huggingface/token
""".split()  # noqa: SIM905
_IN_CONFIG = """
    gcloud doctl containers/auth.json git/credentials gh glab-cli hub
    pypoetry/auth.toml composer/auth.json
""".split()  # noqa: SIM905
# These move a store. KUBECONFIG may list several.
_VARIABLES = """
    GNUPGHOME AWS_SHARED_CREDENTIALS_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG
    GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG DOCKER_CONFIG GH_CONFIG_DIR NETRC
""".split()  # noqa: SIM905


def stores(home: str, environ: Mapping[str, str]) -> list[str]:
    """The real paths of those that exist. Blocks."""
    configs = {f"{home}/.config", environ.get("XDG_CONFIG_HOME", "")} - {""}
    places = [
        *(f"{home}/{name}" for name in _IN_HOME),
        *(f"{config}/{name}" for config in configs for name in _IN_CONFIG),
        *(path for name in _VARIABLES if name in environ for path in environ[name].split(":")),
    ]
    return [
        os.path.realpath(path)
        for path in places
        if path.startswith("/") and os.access(path, os.F_OK)
    ]
