"""The names of commands and options, and the conversion of option text to JSON."""

import pytest
import typer

from app.cli.main import cli
from app.cli.options import apply_assignments, parse_value_list

JOB_OPTIONS = "--target -t --ignore --epochs --seed --set --read --detach -d --json --url"
OPTIONS_BY_COMMAND = {
    "train": f"{JOB_OPTIONS} --task --loss --optimizer --learning-rate --hidden --batch-size",
    "compare": f"{JOB_OPTIONS} --vary",
    "predict": "--output -o --explain --explain-output --explain-rows --read --json --url",
    "loss": "--true --pred --reference --cluster-by --group-by --time-zone --dataset "
    "--skip-unlabelled --metric --set --read --json --url",
    "evaluate": "--reference --cluster-by --assume-unseen --require-better --metric --set --read "
    "--json --url",
    "alias": "",
    "alias list": "--json --url",
    "alias show": "--json --url",
    "alias set": "--if-better-on --cluster-by --assume-unseen --force --read --json --url",
    "alias rollback": "--json --url",
    "alias delete": "--url",
    "monitor": "",
    "monitor create": "--loss --metric --segment --feed --set --json --url",
    "monitor list": "--check --json --url",
    "monitor show": "--check --json --url",
    "monitor predictions": "--id --time --pred --true --weight --read --json --url",
    "monitor labels": "--id --true --read --json --url",
    "monitor history": "--frequency --group-by --start --end --time-zone --check --json --url",
    "monitor delete": "--url",
    "jobs": "--status --limit --json --url",
    "watch": "--json --url",
    "cancel": "--json --url",
    "retry": "--detach -d --json --url",
    "serve": "",
    "api": "",
    "worker": "",
    "workers": "--local --json --url",
}


def test_command_and_option_names_are_stable():
    """Typer derives a name from its function or parameter unless one is specified."""
    commands = typer.main.get_command(cli).commands
    commands = commands | {
        f"{group_name} {name}": command
        for group_name, group in commands.items()
        for name, command in getattr(group, "commands", {}).items()
    }
    assert commands.keys() == OPTIONS_BY_COMMAND.keys()
    for command_name, command in commands.items():
        options = [option for option in command.params if option.param_type_name == "option"]
        option_names = {name for option in options for name in option.opts}
        assert option_names == set(OPTIONS_BY_COMMAND[command_name].split()), command_name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sgd,adam", ["sgd", "adam"]),
        ("32,full", [32, "full"]),
        ("[8],[16,8]", [[8], [16, 8]]),
        (".5,-.25,NaN", [0.5, -0.25, "NaN"]),
        ("", []),
    ],
)
def test_value_list_parses_json_items_and_bare_strings(text, expected):
    assert parse_value_list(text) == expected


def test_assignments_create_parents_and_expand_name_shorthand():
    request = {"optimizer": "adam"}
    apply_assignments(request, ["optimizer.learning_rate=.1", "model.hidden=[4]", "target=a=b"])
    assert request == {
        "optimizer": {"name": "adam", "learning_rate": 0.1},
        "model": {"hidden": [4]},
        "target": "a=b",
    }
