"""A program written against a release keeps working: its names and flags are there, and its calls get its answers."""

import importlib
import json

import pytest

from tests.releases import calls, interface, stored


def without_what_the_upgrade_changes(answer):
    """The step's options are in the fingerprint, and the size in a verdict now counts the files of hashes."""
    changed = ("fingerprint", "size") if "problems" in answer else ("fingerprint",)
    return {key: value for key, value in answer.items() if key not in changed}


def required(description):
    return {name for name, parameter in description.get("parameters", {}).items() if "default" not in parameter}


@pytest.mark.parametrize(("release", "full_name"), stored.cases("names"))
def test_a_name_keeps_its_parameters_and_members(release, full_name):
    module_name, _, name = full_name.rpartition(".")
    module = importlib.import_module(module_name)
    assert name in module.__all__
    today, recorded = interface.describe(getattr(module, name)), stored.read(release, "names")[full_name]
    for key in ("bases", "fields", "items"):  # These may grow.
        today[key] = [item for item in today.get(key, ()) if item in recorded.get(key, ())]
    assert stored.without_additions(today, recorded) == recorded
    assert required(today) <= required(recorded)
    for member, description in recorded.get("members", {}).items():
        assert required(today["members"][member]) <= required(description)


@pytest.mark.parametrize(("release", "command"), stored.cases("flags"))
def test_a_command_keeps_its_flags_and_choices(release, command):
    today = interface.flags(command)
    for flag, choices in stored.read(release, "flags")[command].items():
        assert flag in today
        assert set(choices) <= set(today[flag]), flag


@pytest.mark.slow
@pytest.mark.parametrize(("release", "case"), stored.cases("calls"))
def test_a_program_sees_what_it_saw(same_fingerprints, release, case):
    recorded = stored.read(release, "calls")[case]
    if case in calls.WITH_UPGRADE_STEP:
        recorded = json.loads(json.dumps(recorded), object_hook=without_what_the_upgrade_changes)
    assert stored.without_additions(calls.result(case), recorded) == recorded


@pytest.mark.parametrize("release", stored.RELEASES)
@pytest.mark.parametrize("name", calls.OPTION_SETS)
def test_the_transform_takes_each_option_as_build_did(same_fingerprints, release, name):
    """It is held to the answer of `build`, since the transform's own dry run never ends in c15f0f4."""
    recorded = stored.read(release, "calls")[f"build, {name}"]
    outcome = calls.through_transform(**calls.OPTION_SETS[name], output="out", dry_run=True)
    assert stored.without_additions(calls.plain(outcome), recorded) == recorded


@pytest.mark.parametrize("release", stored.RELEASES)
def test_the_programs_pass_every_build_flag_and_choice(release):
    """Else a release could be recorded with an option that no program holds it to."""
    in_other_programs = {"--help", "--output", "--dry-run", "--config", "--json", "--no-wait", "--shared-paths"}
    in_other_programs |= {"--verbose", "--keep"}
    passed = {}
    for options in calls.OPTION_SETS.values():
        for name, value in options.items():
            passed.setdefault("--" + name.replace("_", "-"), []).append(value)
    for flag, choices in stored.read(release, "flags")["rebuild"].items():
        if flag not in in_other_programs:
            assert flag in passed
            assert [choice for choice in choices if choice not in passed[flag]] == [], flag
