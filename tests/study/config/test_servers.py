"""Errors for bad settings never show a password from a URI."""

import json

import pytest

import jttm


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("tracking.mlflow=postgresql://me:hush@host/db", "http:// or https://"),
        ("tracking.mlflow=http://me:hush@hush@host", "percent-encode"),
        ("tracking.mlflow=http://me:hush/hush@host", "percent-encode"),
        ("tracking.optuna=postgresql://me:hush hush@host/db", "percent-encode"),
        ("tracking.optuna=me:hush@host/db", "not a valid URI"),
        ("tracking.optuna=nonsense://me:hush@host/db", "should be a database URL"),
        ("tracking.optuna=mssql+pymssql://me:hush@host/db", "needs the package pymssql"),
        ("tracking.optuna=sqlite:///relative.db", "absolute path"),
        ("tracking=http://me:hush@host", "should hold keys and values"),
        ("tracking.mlflow=['http://me:hush@host?token=hush']", "valid string"),
        ("tracking.mlflow:http://me:hush@host", "--set takes key.path=value"),
        ("search.prune_at=[0.5, 0.5]", "distinct fractions"),
        ("search.prune_at=0.333", "whole hundredths"),
        ("search.prune_at=1", "at most 0.99"),
        ("max_hours=0", "above 0"),
        ("stage1_cache=ftp://me:hush@host/cache", "neither a folder nor"),
    ],
)
def test_a_bad_setting_is_refused_without_its_secret(toy, override, cause):
    with pytest.raises(jttm.InputError, match=cause) as refusal:
        jttm.check(toy, overrides=[override])
    assert "hush" not in json.dumps([str(refusal.value), str(refusal.value.__cause__)])
