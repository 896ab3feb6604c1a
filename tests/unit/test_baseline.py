"""Which earlier releases may still own the live tables."""

from datetime import UTC, datetime

import pytest

from dagship.config.airflow import Airflow
from dagship.delivery.releases.record import Record, Release
from dagship.project.baseline import maybe_still_built

NOW = datetime(2026, 3, 20, 12, tzinfo=UTC)


def record(*days, live=None):
    releases = [
        Release(
            id=id, previous=id - 1 or None, deployed_at=f"2026-03-{day:02}T09:00:00+00:00", engine=f"{id}", archive=""
        )
        for id, day in enumerate(days, 1)
    ]
    return Record(project="shop", env="dev", dags_path="", live=live or len(days), files={}, releases=releases)


@pytest.mark.parametrize(
    ("history", "airflow", "expected"),
    [
        (record(20), {}, []),
        (record(1, 2, 18), {"dag": {"schedule": "@daily"}}, []),
        (record(1, 2, 19), {"dag": {"schedule": "@daily"}}, [2]),
        (record(1, 2, 19, 20), {"dag": {"schedule": "@daily"}}, [3, 2]),
        (record(1, 2, 19), {"dag": {"schedule": "0 * * * *"}}, []),
        (record(1, 2, 12), {"dag": {"schedule": "@daily"}, "dags": [{"dag_id": "a"}]}, []),
        (record(1, 2, 12), {"dag": {"schedule": "@daily"}, "dags": [{"dag_id": "a", "schedule": "@weekly"}]}, [2]),
        (record(1, 2, 3), {}, [2, 1]),
        (record(1, 2, 3, live=2), {"dag": {"schedule": "@daily"}}, [3]),
    ],
)
def test_a_release_may_be_built_until_its_successor_has_had_a_whole_run(history, airflow, expected):
    assert [release.id for release in maybe_still_built(history, Airflow.model_validate(airflow), NOW)] == expected
