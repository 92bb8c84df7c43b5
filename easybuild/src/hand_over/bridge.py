"""Runs as `easybuild.main` of the site's own `eb`, and then runs the real one.

It tells rbuild how EasyBuild reads an easyconfig, or it has EasyBuild install one package into the
folder that rbuild names and leave the module to rbuild. It has to run on Python 3.6.
"""

import ast
import copy
import importlib
import inspect
import json
import os
import runpy
import shutil
import sys
from typing import Any, Callable, Dict, List, Optional

Json = Dict[str, Any]
ANSWER = "@rbuild "
OLDEST = "4.9.4"
NEEDS_BRIDGE = "--needs-rbuild-bridge"
# rbuild passes these on, and a release that lacks one has nothing that it could change.
NEWER_FLAGS = (
    "--max-parallel",
    "--amdgcn-",
    "--cuda-sanity-",
    "--disable-cuda-sanity-",
)


def part(name: str) -> Any:
    return importlib.import_module("easybuild." + name)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the old function as its first argument."""
    old = getattr(owner, name)
    setattr(owner, name, lambda *args, **keywords: wrapper(old, *args, **keywords))


def takes(function: Callable[..., Any], parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def place(full_name: str, short_name: str, start: List[str]) -> Json:
    return {
        "scheme": part("tools.config").get_module_naming_scheme(),
        "folder": full_name[: -len(short_name)].strip("/"),
        "name": short_name,
        "start": start,
    }


def dependency(entry: Json, start: List[str]) -> Json:
    if entry["external_module"]:
        return {"external": entry["full_mod_name"]}
    return {
        "name": entry["name"],
        "version": entry["version"],
        "suffix": entry["versionsuffix"],
        "toolchain": "{name}/{version}".format(**entry["toolchain"]),
        "is_inherited": bool(entry["toolchain_inherited"]),
        "hidden": bool(entry["hidden"]),
        "place": place(entry["full_mod_name"], entry["short_mod_name"], start),
    }


def file_names(entries: Any) -> List[str]:
    def name(entry: Any) -> str:
        if isinstance(entry, dict):
            return str(entry.get("filename") or entry.get("name"))
        return str(entry if isinstance(entry, str) else entry[0])

    listed = entries if isinstance(entries, (list, tuple)) else [entries]
    return [name(entry) for entry in listed if entry]


def is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def has_own_toolchain_options(ec: Any) -> bool:
    """Whether a hook has left the toolchain with other options than `toolchainopts` gives."""
    as_left, ec._toolchain = ec._toolchain, None
    differs = as_left is not None and as_left.options != ec.toolchain.options
    ec._toolchain = as_left
    return differs


def watch_parse_hook(
    old: Callable[..., Any], label: str, hooks: Json, **more: Any
) -> Any:
    """Notes in AMENDMENTS what the hook does to an easyconfig."""
    if label != "parse" or not hooks:
        return old(label, hooks, **more)
    ec = more["args"][0]
    options = part("tools.config").BuildOptions()._FrozenDict__dict
    before = {name: repr(entry[0]) for name, entry in ec._config.items()}
    environment, usual_options = dict(os.environ), copy.deepcopy(options)
    result = old(label, hooks, **more)

    changed = {
        name: entry[0]
        for name, entry in ec._config.items()
        if repr(entry[0]) != before.get(name)
    }
    does_more = (
        dict(os.environ) != environment
        or options != usual_options
        or has_own_toolchain_options(ec)
        or not is_literal(changed)
        # EasyBuild has already worked the sets of dependencies into this one.
        or (ec["multi_deps"] and "builddependencies" in changed)
        or "multi_deps" in changed
    )
    lines = "".join(f"{name} = {value!r}\n" for name, value in changed.items())
    AMENDMENTS[ec.path] = None if does_more else lines
    # The next easyconfig is to show its own effects.
    os.environ.clear()
    os.environ.update(environment)
    options.update(usual_options)
    return result


def describe(request: Json) -> Json:
    config, easyconfig = part("tools.config"), part("framework.easyconfig.easyconfig")
    if "easyblock" in request:
        return {
            "easyblock": easyconfig.get_easyblock_class(request["easyblock"]).__name__
        }
    config.update_build_option("robot_path", request["search_path"] + request["usual"])
    parsed = easyconfig.process_easyconfig(request["file"], validate=False)
    if len(parsed) != 1:
        return {"error": "it has several blocks; split it into one file for each"}
    ec = parsed[0]["ec"]
    start = easyconfig.ActiveMNS().det_init_modulepaths(ec)
    with ec.disable_templating():
        written = {key: ec[key] for key in ("sources", "patches", "description")}
    resolve = easyconfig.resolve_template
    lenient = {"expect_resolved": False} if takes(resolve, "expect_resolved") else {}
    early = resolve(written, ec.template_values, **lenient)
    toolchain = None
    if not ec.toolchain.is_system_toolchain():
        own = dict(ec.toolchain.as_dict(), external_module=False)
        toolchain = dependency(dict(own, toolchain_inherited=False), start)
    needs_filters = takes(ec.dep_is_filtered, "filter_deps_specs")
    filters = [ec.parse_filter_deps()] if needs_filters else []
    tools = [
        tool
        for tool in ec.builddependencies()
        if not ec.dep_is_filtered(tool, *filters)
    ]
    group = ec["group"] or config.build_option("group")
    return {
        "tool": "EasyBuild " + str(part("tools.version").VERSION),
        "easyblock": easyconfig.get_easyblock_class(ec["easyblock"], ec.name).__name__,
        "name": ec.name,
        "version": ec["version"],
        "prefix": ec["versionprefix"],
        "suffix": ec["versionsuffix"],
        "description": early["description"],
        "homepage": str(ec["homepage"]),
        "moduleclass": ec["moduleclass"],
        "hidden": bool(ec.hidden),
        "opens_level": bool(easyconfig.ActiveMNS().det_modpath_extensions(ec)),
        "group": group[0] if isinstance(group, (list, tuple)) else group,
        "sources": file_names(early["sources"]),
        "patches": file_names(early["patches"]),
        "toolchain": toolchain,
        "dependencies": [
            dependency(own, start) for own in ec.dependencies() if not own["build_only"]
        ],
        "tools": [dependency(own, start) for own in tools],
        "place": place(ec.full_mod_name, ec.short_mod_name, start),
        "hooks": list(part("tools.hooks").load_hooks(config.build_option("hooks"))),
        "amendments": AMENDMENTS.get(ec.path, ""),
    }


def serve(*_: Any) -> bool:
    """Answers one request for each line of input."""
    usual = part("tools.config").build_option("robot_path") or []
    wrap(part("framework.easyconfig.easyconfig"), "run_hook", watch_parse_hook)
    for line in sys.stdin:
        try:
            answer = describe(dict(json.loads(line), usual=usual))
        except Exception as error:  # An easyconfig or a hook may raise anything.
            answer = {"error": str(getattr(error, "msg", error))}
        print("\n" + ANSWER + json.dumps(answer), flush=True)
    shutil.rmtree(CALL["folder"], ignore_errors=True)
    os._exit(0)


def stay_offline() -> None:
    easyblock = part("framework.easyblock")

    def refuse(*_: Any, **__: Any) -> None:
        raise part("tools.build_log").EasyBuildError("rbuild is offline")

    def download(
        old: Callable[..., Any], name: str, url: str, *rest: Any, **more: Any
    ) -> Any:
        return old(name, url, *rest, **more) if url.startswith("file:") else None

    wrap(easyblock, "download_file", download)
    easyblock.get_source_tarball_from_git = refuse


def make_no_module_folder() -> None:
    """EasyBuild starts by making it, but a plan changes nothing, and a build may not write there."""

    def use(
        old: Callable[..., Any], tool: Any, path: str, *rest: Any, **more: Any
    ) -> None:
        if os.path.isdir(path):
            old(tool, path, *rest, **more)

    modules = part("tools.modules")
    modules.mkdir = lambda *_, **__: None
    wrap(modules.ModulesTool, "prepend_module_path", use)
    wrap(modules.Lmod, "prepend_module_path", use)


def prefer_staged_modules() -> None:
    """EasyBuild and a hierarchy's compilers put the tree's own folders in front, with the old modules."""

    def run(old: Callable[..., Any], tool: Any, *words: Any, **more: Any) -> Any:
        if "load" in (words[0] if isinstance(words[0], list) else words):
            for folder in reversed(CALL["staged"]):
                tool.use(folder, priority=100)
        return old(tool, *words, **more)

    wrap(part("tools.modules").ModulesTool, "run_module", run)


def redirect() -> None:
    """Leaves the tree as it is, but for the one folder."""

    def install_folder(old: Callable[..., Any], block: Any) -> None:
        old(block)
        block.installdir = CALL["prefix"]

    def module_folder(
        old: Callable[..., Any],
        generator: Any,
        fake: bool = False,
        mod_path_suffix: Any = None,
    ) -> Any:
        own = os.path.join(CALL["folder"], "modules", mod_path_suffix or "all")
        return old(generator, fake, mod_path_suffix) if fake else own

    def remove(old: Callable[..., Any], folder: str) -> None:
        # The build may write in its prefix, and not beside it.
        if folder != CALL["prefix"]:
            old(folder)
            return
        for entry in list(os.scandir(folder)):
            (old if entry.is_dir(follow_symlinks=False) else os.remove)(entry.path)

    def with_hidden(old: Callable[..., Any], *args: Any) -> Any:
        # A flag could only add to the site's own lists.
        for option in ("hide_deps", "hide_toolchains"):
            part("tools.config").update_build_option(option, CALL["hidden"])
        return old(*args)

    easyblock = part("framework.easyblock")
    wrap(sys.modules["__main__"], "process_eb_args", with_hidden)
    wrap(easyblock, "remove_dir", remove)
    wrap(easyblock.EasyBlock, "gen_installdir", install_folder)
    wrap(
        part("tools.module_generator").ModuleGenerator,
        "get_modules_path",
        module_folder,
    )
    # rbuild has seen to the dependencies, even if the site's configuration has `robot`.
    setattr(sys.modules["__main__"], "resolve_dependencies", lambda own, *_, **__: own)
    if not CALL["installs"]:
        part("tools.config").log_path = lambda *_, **__: os.path.join(
            CALL["folder"], "logs"
        )
        easyblock.EasyBlock.make_devel_module = lambda *_, **__: None
        easyblock.EasyBlock.permissions_step = lambda *_: None


def record() -> None:
    """Writes down what rbuild has to know of the run."""
    report: Json = {"files": [], "was_checked": False, "tests_failed": False}

    def obtain(old: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        path = old(*args, **keywords)
        if path and path not in report["files"] and os.path.isfile(path):
            report["files"].append(path)
        return path

    def step(old: Callable[..., Any], block: Any, name: str, *rest: Any) -> Any:
        result = old(block, name, *rest)
        report["was_checked"] |= name == "sanitycheck"
        return result

    def test_failure(old: Callable[..., Any], *args: Any) -> Any:
        report["tests_failed"] = True
        return old(*args)

    def all_steps(
        old: Callable[..., Any], block: Any, *args: Any, **keywords: Any
    ) -> Any:
        result = old(block, *args, **keywords)
        if os.path.exists(block.mod_filepath):
            with open(block.mod_filepath, encoding="utf-8") as module:
                report["module"] = module.read()
        with open(CALL["report"], "w") as file:
            json.dump(report, file)
        return result

    block = part("framework.easyblock").EasyBlock
    wrap(block, "obtain_file", obtain)
    wrap(block, "run_step", step)
    wrap(block, "report_test_failure", test_failure)
    wrap(block, "run_all_steps", all_steps)


def install() -> None:
    make_no_module_folder()
    if "prefix" in CALL:
        redirect()
        record()
        prefer_staged_modules()
        if CALL["offline"]:
            stay_offline()
    else:
        setattr(sys.modules["__main__"], "process_eb_args", serve)


def parse(old: Callable[..., Any], options: Any, options_list: Any = None) -> Any:
    """Fits rbuild's command line to this release."""
    global has_begun

    def is_for_release(word: str) -> bool:
        is_known = options.parser.has_option(word.split("=")[0])
        return word != NEEDS_BRIDGE and (is_known or not word.startswith(NEWER_FLAGS))

    given = sys.argv[1:] if options_list is None else options_list
    # The real main module has defined its functions by now.
    if NEEDS_BRIDGE in given and not has_begun:
        has_begun = True
        install()
    return old(options, list(filter(is_for_release, given)))


def start() -> None:
    # The builds that EasyBuild runs must not see the bridge.
    folders = os.environ.pop("PYTHONPATH", "").split(":")
    others = [
        folder for folder in folders if not __file__.startswith(folder + "/easybuild/")
    ]
    if others:
        os.environ["PYTHONPATH"] = ":".join(others)
    version = part("tools.version").VERSION
    if version < OLDEST:
        sys.exit(
            f"ERROR: rbuild needs EasyBuild {OLDEST} or later, and this is {version}"
        )
    wrap(part("tools.options").EasyBuildOptions, "parseoptions", parse)
    package = os.path.dirname(os.path.dirname(part("framework").__file__))
    runpy.run_path(os.path.join(package, "main.py"), run_name="__main__")


CALL: Json = json.loads(os.environ.pop("RBUILD_CALL"))
AMENDMENTS: Dict[str, Optional[str]] = {}
has_begun = False
start()
