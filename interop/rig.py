"""The six real agent programs, offline, with a scripted model. Ask for the `rig` fixture.

A Rig is a `support.World`, so `run`, `refused`, `execute`, `spawn`, `start`, `home`, `repo` and `store` work as they do
there. But every command runs as a user who is not root, with an environment of the rig's own and a made-up key, in
new network, PID and mount namespaces that have only loopback and a private /tmp. The agents of programs.py are
on its PATH and configured for `rig.model`. Its folder is outside /tmp, which Codex's sandbox may write. `rig.script`
is a copy of the product, and `rig.command` runs it with the system's Python.

A script gives a str (the model's words), a `Shell`, a `Tool` or an `HttpError` for each `Request` (see
scripted_model.py). It runs in the test's process, and an assertion that fails in it fails the test.

    def test_an_answer(rig):
        rig.model.answer(lambda request: f"{request.harness} read {len(request.prompt)} characters")
        assert "codex read" in rig.headless("codex", "Hello").out

    def test_a_conversation(rig):
        def agent(request):
            request = yield Shell("echo hello")
            assert "hello" in request.output
            yield "Done."

        rig.model.play("claude", agent)
        rig.headless("claude", "Say hello", "--allowedTools=Bash")

`rig.model.requests` keeps what was asked. `rig.terminal("codex")` is an interactive harness under tmux.
`rig.enter(command)` is the argument vector that runs a command inside, for a client that starts its own server.
Files that a test writes under `rig.folder` pass to the rig's user with the next command. A spawned process is the
child of `nsenter`, which passes on no signal: spawn with `start_new_session=True`, and signal the group.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

import programs
from scripted_model import ScriptedModel
from support import PROJECT, TIMEOUT, World, until

PYTHON = "/usr/bin/python3"
KEY = "made-up-key-for-the-scripted-model"
NOBODY = 65534
HEADLESS = {
    "claude": ["claude", "-p"],
    "codex": ["codex", "exec"],
    "gemini": ["gemini"],
    "opencode": ["opencode", "run"],
    "copilot": ["copilot"],
    "qwen": ["qwen"],
}


class Rig(World):
    def __init__(self, executables):
        programs.require("unshare", "nsenter", "setpriv", "ip", "ps", "bwrap", "socat", "tmux", "git", PYTHON)
        super().__init__(tempfile.mkdtemp(prefix="chorus-", dir="/var/tmp"))
        shutil.copytree(PROJECT / "skills", self.folder / "product/skills")
        self.script = self.folder / "product/skills/agent-chorus/scripts/agent_chorus.py"
        self.command = [PYTHON, str(self.script)]
        for name in ("bin", "harnesses"):
            (self.folder / name).mkdir()
        for name, executable in executables.items():
            (self.folder / "bin" / name).symlink_to(self.folder / "harnesses" / executable)
        (self.folder / "bin/node").symlink_to(shutil.which("node"))
        self.model = ScriptedModel(self._isolate())
        self._configure()
        self._configure_acp_agents()

    def enter(self, command, cwd=None, env=None):
        if os.geteuid() == 0:
            subprocess.run(["chown", "-Rhf", "--from=0", f"{NOBODY}:{NOBODY}", self.folder])
            become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        else:
            become = ["--user", "--preserve-credentials"]
        variables = [f"{name}={value}" for name, value in {**self.env, **(env or {})}.items()]
        inside = [shutil.which("nsenter"), f"--target={self._init}", "--net", "--pid", "--mount", *become]
        return [*inside, "env", "-i", f"--chdir={cwd or self.repo}", *variables, *map(str, command)]

    def execute(self, command, *, cwd=None, env=None, **options):
        try:
            return super().execute(self.enter(command, cwd, env), **options)
        finally:
            self.check_scripts()

    def spawn(self, *args, cwd=None, env=None, command=None, **options):
        return super().spawn(command=self.enter([*(command or self.command), *args], cwd, env), **options)

    def headless(self, harness, prompt, *flags, **options):
        return self.execute([*HEADLESS[harness], *flags], stdin=prompt, **options)

    def terminal(self, *command):
        return Terminal(self, command)

    def check_scripts(self):
        failures, self.model.failures = self.model.failures, []
        if failures:
            pytest.fail(f"the model's script failed. {failures[0]}", pytrace=False)

    def close(self):
        self._channel.close()
        self._namespaces.wait(TIMEOUT)
        super().close()
        self.model.close()
        shutil.rmtree(self.folder)
        self.check_scripts()

    def _isolate(self):
        """Make the namespaces, and give a socket that listens inside them."""
        as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        unshare = ["unshare", *as_user, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        init = [PYTHON, Path(__file__).with_name("namespace_init.py"), programs.FOLDER, self.folder / "harnesses"]
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._namespaces = subprocess.Popen([*unshare, *init], stdin=theirs)
        descriptors = socket.recv_fds(self._channel, 1, 1)[1]
        if not descriptors:
            shutil.rmtree(self.folder)
            pytest.fail("this system does not allow new network, PID and mount namespaces", pytrace=False)
        found = subprocess.run(["ps", "-o", "pid=", "--ppid", str(self._namespaces.pid)], capture_output=True)
        self._init = int(found.stdout)
        return socket.socket(fileno=descriptors[0])

    def _configure(self):
        self.env.update(
            PATH=f"{self.folder}/bin:/usr/bin:/bin",
            TMPDIR="/tmp",
            SHELL="/bin/bash",
            LANG="C.UTF-8",
            TERM="xterm-256color",
            ANTHROPIC_BASE_URL=self.model.url,
            ANTHROPIC_API_KEY=KEY,
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            SCRIPTED_KEY=KEY,
            GOOGLE_GEMINI_BASE_URL=self.model.url,
            GEMINI_API_KEY=KEY,
            GEMINI_MODEL="gemini-2.5-pro",
            GEMINI_CLI_TRUST_WORKSPACE="true",
        )
        onboarded = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(self.repo): {"hasTrustDialogAccepted": True}},
        }
        gemini = {
            "general": {"maxAttempts": 2},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        for name in (".claude", ".codex", ".gemini"):
            (self.home / name).mkdir()
        (self.home / ".claude.json").write_text(json.dumps(onboarded))
        (self.home / ".gemini/settings.json").write_text(json.dumps(gemini, indent=2))
        (self.home / ".codex/config.toml").write_text(
            'model = "scripted"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false\n\n'
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{self.model.url}/v1"\n'
            'env_key = "SCRIPTED_KEY"\nwire_api = "responses"\n\n'
            f'[projects."{self.repo}"]\ntrust_level = "trusted"\n'
        )

    def _configure_acp_agents(self):
        self.env.update(
            OPENCODE_DISABLE_MODELS_FETCH="1",
            OPENCODE_DISABLE_AUTOUPDATE="1",
            npm_config_offline="true",
            COPILOT_PROVIDER_BASE_URL=f"{self.model.url}/copilot/v1",
            COPILOT_PROVIDER_API_KEY=KEY,
            COPILOT_MODEL="scripted",
            COPILOT_OFFLINE="true",
        )
        # Prices are dollars for a million tokens. Without a limit, it reports no price.
        model = {"cost": {"input": 1, "cache_read": 1, "output": 10}, "limit": {"context": 200_000, "output": 8000}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/opencode/v1", "apiKey": KEY},
            "models": dict.fromkeys(("scripted", "other"), model),
        }
        opencode = {"model": "s/scripted", "enabled_providers": ["s"], "provider": {"s": provider}}
        qwen = {
            "security": {"auth": {"selectedType": "openai", "apiKey": KEY, "baseUrl": f"{self.model.url}/qwen/v1"}},
            "model": {"name": "scripted", "generationConfig": {"maxRetries": 0}},
            # Requests of its own, which a script would take for the seat's.
            "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False, "enableAutoSkill": False},
            "ui": {"enableFollowupSuggestions": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        for name, settings in ((".config/opencode/opencode.json", opencode), (".qwen/settings.json", qwen)):
            (self.home / name).parent.mkdir(parents=True)
            (self.home / name).write_text(json.dumps(settings, indent=2))


class Terminal:
    """An interactive program in the rig, under a tmux server of its own."""

    def __init__(self, rig, command):
        self._rig = rig
        self._tmux = ["tmux", "-L", f"terminal-{os.urandom(4).hex()}"]
        rig.execute([*self._tmux, "new-session", "-d", "-x", "200", "-y", "50", *command])

    @property
    def screen(self):
        return self._rig.execute([*self._tmux, "capture-pane", "-p", "-J"]).out

    def wait_until(self, condition, what):
        try:
            return until(lambda: self._rig.check_scripts() or condition(), what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.screen}") from None

    def wait_for(self, text):
        self.wait_until(lambda: text in self.screen, repr(text))
        return self

    def press(self, *keys):
        self._rig.execute([*self._tmux, "send-keys", *keys])

    def submit(self, text):
        """Paste one line, then press Enter."""
        self._rig.execute([*self._tmux, "set-buffer", "--", text, ";", "paste-buffer", "-p"])
        self.wait_for(text[-20:])
        self.press("Enter")
