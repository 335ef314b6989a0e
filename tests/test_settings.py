from dataclasses import fields, replace
from pathlib import Path

import pytest

from threadglass.agent import settings
from threadglass.agent.problems import Problem


@pytest.mark.parametrize(
    ("value", "is_local"),
    [("", False), ("0", False), ("False", False), ("ture", False), ("1", True), (" True ", True)],
)
def test_only_an_explicit_yes_is_local_mode(monkeypatch, value, is_local):
    monkeypatch.setenv("THREADGLASS_LOCAL", value)
    monkeypatch.setenv("THREADGLASS_DB", "agent.db")
    assert settings.is_local() == is_local
    assert (settings.opened_database() == "agent.db") == is_local
    assert (settings.limits().turns == settings.UNLIMITED) == is_local


def test_each_limit_has_a_setting_of_its_own(monkeypatch):
    expected = settings.Limits()
    for number, field in enumerate(fields(expected)):
        monkeypatch.setenv(f"THREADGLASS_MAX_{field.name.upper()}", str(number))
        expected = replace(expected, **{field.name: number})
        assert settings.limits() == expected


@pytest.mark.parametrize("value", ["-1", "1.5", "10 MB"])
def test_a_faulty_limit_is_named(monkeypatch, value):
    monkeypatch.setenv("THREADGLASS_MAX_DISK_MB", value)
    with pytest.raises(Problem, match=f"THREADGLASS_MAX_DISK_MB .* not “{value}”"):
        settings.limits()


def test_the_data_folder_may_start_with_a_tilde(monkeypatch):
    monkeypatch.setenv("THREADGLASS_DATA_DIR", "~/glass")
    assert settings.data_dir() == Path.home() / "glass"
