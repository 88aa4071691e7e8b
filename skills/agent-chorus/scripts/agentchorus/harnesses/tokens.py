"""The secrets in an environment: which of them a seat does not inherit, and how to keep all of them out of a text."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

_SECRET_NAME = r"(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|JWT|KEY|(^|_)PAT)(_|$)"
_SERVICE_NAME = (
    r"(^|_)(GH|GHE|GITHUB|GL|GLAB|GITLAB|GITEA|FORGEJO|BITBUCKET|DEVOPS|GIT)_"
    r"|^(CI|ACTIONS|RUNNER|INPUT|SYSTEM|CIRCLE|BUILDKITE|TRAVIS|JENKINS|DRONE|TEAMCITY|CODECOV|COVERALLS)_"
    r"|(^|_)(NPM|NODE_AUTH|YARN|PYPI|TWINE|UV_PUBLISH|UV_INDEX|POETRY|HATCH_INDEX|FLIT|CARGO|GEM|RUBYGEMS|NUGET)_"
    r"|(^|_)(MAVEN|SONATYPE|OSSRH|ARTIFACTORY|HEX|DOCKER|DOCKERHUB|GHCR|QUAY|REGISTRY)_"
)
# GitHub's and GitLab's tokens begin in a way that gives them away under any name.
_FORGE_TOKEN = r"\b(?:gh[pousr]_|github_pat_|gl(?:pat|cbt|dt|ptt)-)[\w.-]{20,}"
# These hold no secret, but lead to one, or to the later steps of a CI job.
_CHANNELS = (
    *("SSH_AUTH_SOCK", "SSH_ASKPASS", "GIT_ASKPASS", "VSCODE_GIT_IPC_HANDLE"),
    *("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"),
)
_SHORTEST_SECRET = 8  # a shorter value, such as `true`, would match ordinary words


def without_tokens(env: Mapping[str, str], login: Collection[str] = ()) -> dict[str, str]:
    """`env` without the tokens of a forge or a CI service.

    The first of `login` that is set stays, and so does each variable that the user names in AGENTCHORUS_KEEP.
    """
    dropped = {name for name in env if _is_secret(name) and re.search(_SERVICE_NAME, name.upper())}
    # A CI action's input may be a model's key, which must stay under its usual name.
    values = [env[name] for name in dropped if len(env[name]) >= _SHORTEST_SECRET and not name.startswith("INPUT_")]
    for name, value in env.items():  # a token may also be a part of a URL or a header
        is_gits_header = name.startswith("GIT_CONFIG_") and "authorization:" in value.lower()
        if is_gits_header or re.search(_FORGE_TOKEN, value) or any(token in value for token in values):
            dropped.add(name)
    if any(name.startswith(("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")) for name in dropped):
        dropped.add("GIT_CONFIG_COUNT")  # git refuses to run if one of the counted variables is missing
    dropped.update(_CHANNELS)
    dropped.discard(next((name for name in login if env.get(name)), ""))
    dropped.difference_update(env.get("AGENTCHORUS_KEEP", "").replace(",", " ").split())
    return {name: value for name, value in env.items() if name not in dropped}


def secret_values(env: Mapping[str, str]) -> list[str]:
    """The value of every secret in `env`, the keys of models included. The longest comes first."""
    values = {value.strip() for name, value in env.items() if _is_secret(name)}
    values.update(token for value in env.values() for token in re.findall(_FORGE_TOKEN, value))
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(text: str, env: Mapping[str, str]) -> str:
    """`text` without those values. Call this before the text is escaped or cut, which would hide them."""
    for value in secret_values(env):
        text = text.replace(value, "[redacted]")
    return text


def _is_secret(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name.upper())) and not name.startswith("GIT_CONFIG_KEY_")
