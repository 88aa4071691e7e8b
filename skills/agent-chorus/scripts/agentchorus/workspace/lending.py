"""What a project's tests need beside its tracked files: toolchains, package caches and installed dependencies."""

from __future__ import annotations

import ast
import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from .. import git
from ..errors import Refusal
from ..store.files import list_folder, read_bytes, read_json
from ..store.places import is_within

TOOLCHAIN_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")
# Each cache's variable, its usual place in the home folder, and those of its parts that hold no login.
CACHES = {
    "CARGO_HOME": (".cargo", ("registry/index", "registry/cache", "git/db")),  # the rest is unpacked from these
    "RUSTUP_HOME": (".rustup", ("toolchains", "settings.toml")),
    "GOMODCACHE": ("go/pkg/mod", (".",)),
    "MAVEN_USER_HOME": (".m2", ("wrapper",)),
    "MAVEN_REPOSITORY": (".m2/repository", (".",)),  # a name of ours
    "COREPACK_HOME": (".cache/node/corepack", (".",)),
}
_CARGO_SOURCE = re.compile(r"^[ \t]*(?:\[.*|(?:replace-with|registry|index) *=[^@\n]*)$", re.MULTILINE)
NODE_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")  # tools write these in `node_modules`
_SYSTEM_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
# The folder above a `bin` is lent whole only if one of these shows that it is a toolchain and nothing else.
_TOOLCHAIN_MARKS = ("pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jvm.cfg", "lib/modules", "Cellar")
_TOOLCHAIN_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share", "versions", "version", "installs", "plugins")
_DEPENDENCIES = re.compile(
    r"""(^|/)(
        node_modules | bower_components | vendor | Pods | __pypackages__ | [^/]+\.egg-info
      | \.yarn/(cache|unplugged) | \.pnp\.(cjs|loader\.mjs)
      | (_|__|_scm_)?version(__)?\.(py|pyi|js|ts|go|h|rb) | VERSION
    )$""",
    re.VERBOSE,
)
_VENV_PARTS = ("pyvenv.cfg", "bin", "lib", "lib64", "include")  # of one that shares its folder with the project
_SITES = ("lib/python*/site-packages", "lib/python*/dist-packages", "versions/*/lib/python*/site-packages")


def toolchains(env: Mapping[str, str], home: str, may_lend: Callable[[str], bool]) -> tuple[set[str], dict[str, str]]:
    """The real paths that `PATH` and the package caches lead to, and the links that are on the way there."""
    wanted = [f"{env[name]}/bin" for name in TOOLCHAIN_VARIABLES if env.get(name)]
    wanted += filter(os.path.isabs, env.get("PATH", "").split(os.pathsep))
    paths: set[str] = set()
    links: dict[str, str] = {}

    def lend(path: str) -> bool:
        real = os.path.realpath(path)
        if not os.path.exists(real):
            return False
        links.update(links_on_the_way(path))
        if may_lend(real):
            paths.add(real)
        return True

    seen = set()
    for folder in wanted:  # which grows
        real = os.path.realpath(folder)
        if not lend(folder) or real in seen or real in _SYSTEM_PROGRAMS:
            continue
        seen.add(real)
        for part in _parts_beside(real, home):
            lend(part)
        for name in list_folder(real):
            # As pipx links its programs, and a venv its Python.
            if os.path.islink(link := f"{real}/{name}") and shutil.which(link) and lend(link):
                passed = (*links_on_the_way(link), os.path.realpath(link))
                wanted += [it for it in map(os.path.dirname, passed) if it.endswith("/bin") and it not in seen]
    for cache in caches(env, home).values():
        lend(cache)
    return paths, links


def with_settings(env: Mapping[str, str], home: str) -> dict[str, str]:
    """The user's variables, and what Go's and Maven's settings add. Those files may hold logins, and are hidden."""
    folders = (env.get("XDG_CONFIG_HOME") or f"{home}/.config", f"{home}/Library/Application Support")
    merged = dict(re.findall(r"(?m)^(\w+)=(.+)", _settings(*(f"{folder}/go/env" for folder in folders))))
    merged.update((name, value) for name, value in env.items() if value)
    if "GOPATH" in merged:
        merged.setdefault("GOMODCACHE", merged["GOPATH"].partition(os.pathsep)[0] + "/pkg/mod")
    maven = env.get("MAVEN_OPTS", "") + "\n" + re.sub(r"(?s)<!--.*?-->", "", _settings(f"{home}/.m2/settings.xml"))
    if found := re.search(r"(?:-Dmaven\.repo\.local=|<localRepository>\s*)([^<\s]+)", maven):
        merged["MAVEN_REPOSITORY"] = re.sub(r"\$\{(user\.home|env\.HOME)}", lambda _: home, found[1])
    return merged


def caches(env: Mapping[str, str], home: str) -> dict[str, str]:
    """The place of each part of a cache that this machine has, by its variable and its name."""
    found = {}
    for variable, (usual, parts) in CACHES.items():
        for part in parts:
            if os.path.exists(path := os.path.normpath(os.path.join(home, env.get(variable, usual), part))):
                found[os.path.normpath(f"{variable}/{part}")] = path
    return found


def cargo_sources(env: Mapping[str, str], home: str) -> str:
    """Those of Cargo's settings that name its registries, without which it would not find a mirror's cache."""
    folder = env.get("CARGO_HOME") or f"{home}/.cargo"
    lines = _CARGO_SOURCE.findall(_settings(f"{folder}/config", f"{folder}/config.toml"))
    tables = re.findall(r"(?m)^ *\[(?:source|registries)\.[^@\n]*\n(?:[^[\n]*\n)*", "\n".join([*lines, ""]))
    # Cargo refuses to start if a source has lost its place, as one in a folder or behind a login has.
    kept = "".join(table for table in tables if "=" in table)
    replacements = re.findall(r"replace-with *= *[\"']([^\"']*)", kept)
    return kept if all(re.search(rf"\.[\"']?{re.escape(name)}[\"']?\]", kept) for name in replacements) else ""


def _settings(*paths: str) -> str:
    """The first of these files that can be read."""
    for path in paths:
        with suppress(OSError):
            return "\n".join(_lines(path))
    return ""


def links_on_the_way(path: str) -> dict[str, str]:
    """Each link that is followed to reach an existing path, by its real place, with its target."""
    links, here = {}, "/"
    steps = path.split("/")[::-1]
    while steps:
        here = os.path.normpath(os.path.join(here, steps.pop()))
        if os.path.islink(here):
            links[here] = target = os.readlink(here)
            here = "/" if target.startswith("/") else os.path.dirname(here)
            steps += target.split("/")[::-1]
    return links


def dependencies(checkout: str, read: Sequence[str]) -> list[str]:
    """The ignored paths that a check may read. A tracked file is never among them, whatever `read` names."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = [path.rstrip("/") for path in git.entries(checkout, "-c", "core.fsmonitor=false", *listing)]
    found = {path for path in ignored if _DEPENDENCIES.search(path)}
    # A venv may ignore itself, and git then lists what is in it.
    for venv in (path for path in {*ignored, *map(os.path.dirname, ignored)} if is_venv(f"{checkout}/{path}")):
        if git.entries(checkout, "--literal-pathspecs", "ls-files", "-z", "--", venv or "."):
            found.update({os.path.join(venv, part) for part in _VENV_PARTS}.intersection(ignored))
        else:
            found.add(venv)
    for wanted in map(os.path.normpath, read):
        named = [path for path in ignored if is_within(path, wanted)]
        named += [wanted for path in ignored if is_within(wanted, path)]
        found.update(path for path in named if is_within(os.path.realpath(f"{checkout}/{path}"), checkout))
    lent: list[str] = []
    for path in sorted(found, key=lambda path: path.split("/")):
        if os.path.exists(f"{checkout}/{path}") and not (lent and is_within(path, lent[-1])):
            lent.append(path)
    return lent


def is_venv(folder: str) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta")


def refuse_stale_install(checkout: str, venvs: Sequence[str], env: Mapping[str, str]) -> None:
    """After a plain `pip install .`, the tests would import the code as it was then, and pass whatever a copy holds."""
    python = shutil.which("python3", path=env.get("PATH", ""))
    prefixes = [*venvs, *([os.path.dirname(os.path.dirname(python))] if python else [])]
    for site in _sites(prefixes, _SITES[:2]):
        for name, is_editable in _installs_of(checkout, site):
            if not is_editable:
                cause = f"{name} is installed in {site} as it once was, so a check would not test a copy's code"
                raise Refusal("invalid", cause, "Install it with `pip install -e`, or uninstall it.")


def is_installed(checkout: str, env: Mapping[str, str]) -> bool:
    """Whether a Python on `PATH` has a package from this checkout."""
    sites = _sites(list(map(os.path.dirname, env.get("PATH", "").split(os.pathsep))), _SITES)
    return any(any(_installs_of(checkout, site)) for site in sites)


def editable_roots(checkout: str, venvs: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """The checkout's folders from which editable installs import. On `PYTHONPATH`, a copy's come before them."""
    roots = []
    for site in _sites([*venvs, *map(os.path.dirname, env.get("PATH", "").split(os.pathsep))], _SITES):
        named = [line for name in _matching(site, "*.pth") for line in _lines(name) if os.path.isabs(line)]
        for finder in _matching(site, "__editable__*finder.py"):
            named += [os.path.dirname(path) for path in _mapped_packages(finder, checkout)]
        inside = [path for path in map(os.path.realpath, named) if is_within(path, checkout)]
        if not inside and (installs := [name for name, is_editable in _installs_of(checkout, site) if is_editable]):
            raise _cannot_redirect(installs[0])
        roots += [os.path.relpath(path, checkout) for path in inside]
    return list(dict.fromkeys(roots))


def link_into(copy: str, checkout: str, path: str, lender: str) -> None:
    """Put links to the checkout's `path`, which a check finds at `lender`, in a copy.

    A `node_modules` becomes a real folder, so that tools can write in it and a workspace's link leads to the copy.
    """
    source = f"{checkout}/{path}"
    if os.path.isfile(f"{source}/composer/autoload_real.php"):  # through a link, PHP would find the checkout's classes
        shutil.copytree(source, f"{copy}/{path}", symlinks=True)
        return
    if not re.fullmatch(r"node_modules|\.bin|@.+", os.path.basename(path)) or not os.path.isdir(source):
        os.symlink(lender, f"{copy}/{path}")
        return
    os.mkdir(f"{copy}/{path}")
    for name in set(list_folder(source)).difference(NODE_CACHES):
        if os.path.islink(f"{source}/{name}"):
            target = os.readlink(f"{source}/{name}")
            if is_within(target, checkout):
                target = os.path.relpath(target, source)
            os.symlink(target, f"{copy}/{path}/{name}")
        else:
            link_into(copy, checkout, f"{path}/{name}", f"{lender}/{name}")


def _parts_beside(programs: str, home: str) -> list[str]:
    """What the programs in a folder load. Beside `~/.cargo/bin` or `~/.docker/bin` there are logins too."""
    prefix, name = os.path.split(programs)
    if name not in ("bin", "sbin", "shims") or prefix == home:
        return []
    if prefix == os.path.realpath(f"{home}/.local"):
        return [f"{prefix}/lib"]
    parts = [f"{prefix}/{part}" for part in _TOOLCHAIN_PARTS]
    if any(os.path.exists(f"{prefix}/{mark}") for mark in _TOOLCHAIN_MARKS):
        parts.append(prefix)
    return parts


def _sites(prefixes: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return sorted({site for prefix in prefixes if prefix for it in patterns for site in _matching(prefix, it)})


def _installs_of(checkout: str, site: str) -> Iterator[tuple[str, bool]]:
    """Each package that was installed from a folder of the checkout, and whether it is editable (PEP 610)."""
    for path in _matching(site, "*.dist-info/direct_url.json"):
        origin = read_json(path)
        folder = os.path.realpath(unquote(urlsplit(str(origin.get("url"))).path))
        if isinstance(origin.get("dir_info"), dict) and is_within(folder, checkout):
            yield path.split("/")[-2].partition("-")[0], bool(origin["dir_info"].get("editable"))


def _mapped_packages(finder: str, checkout: str) -> Iterator[str]:
    """Setuptools writes an import hook, with the place of each package, for a project that has no `src` folder."""
    for line in _lines(finder):
        if re.match(r"MAPPING\b", line):
            for name, path in ast.literal_eval(line.partition("=")[2].strip()).items():
                if is_within(os.path.realpath(path), checkout) and os.path.basename(path) != name:
                    raise _cannot_redirect(name)
                yield path


def _cannot_redirect(name: str) -> Refusal:
    cause = f"the editable install of {name} would import the checkout's code, and not a copy's"
    return Refusal("invalid", cause, "Uninstall it, or use the sandbox on Linux, which mounts the copy in its place.")


def _matching(folder: str, pattern: str) -> list[str]:
    return glob.glob(f"{glob.escape(folder)}/{pattern}")


def _lines(path: str) -> list[str]:
    return os.fsdecode(read_bytes(path)).splitlines()
