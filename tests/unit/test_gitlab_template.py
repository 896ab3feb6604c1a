"""The GitLab template under GitLab's own rules, which gitlab-ci-local does not know."""

import itertools

import pytest
import yaml

from tests.rig.gitlab_config import load
from tests.rig.gitlab_pipeline import create, run
from tests.rig.tools import ROOT

TEMPLATE = (ROOT / "ci/gitlab/pipeline.yml").read_text()
OLDEST = (17, 0)
OPTIONAL = {
    "kit_url": "https://git.example/data/dagship.git",
    "kit_ref": "v1",
    "job_image": "registry.example/job:1",
    "kaniko_image": "registry.example/kaniko:debug",
    "project_dir": "teams/finance",
    "name": "finance",
    "dev_env": "staging",
    "prod_env": "prod",
    "review_env": "prod",
    "dbt_version": "",
    "runner_tags": ["data", "large"],
    "stage": "deploy",
}
SERVER = {"CI_SERVER_VERSION": "17.0.0", "CI_DEFAULT_BRANCH": "trunk", "CI_COMMIT_SHORT_SHA": "0123abcd"}
REQUEST = SERVER | {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_MERGE_REQUEST_IID": "7"}
MERGE = SERVER | {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": "trunk"}
TAG = SERVER | {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_TAG": "v1", "CI_COMMIT_REF_PROTECTED": "true"}
JOBS = load(TEMPLATE, {"prod_env": "prod"})


def names(jobs):
    return {name.partition(":")[2] for name in jobs}


@pytest.mark.parametrize(
    "sizes",
    [(0, 1, 2, len(OPTIONAL)), pytest.param(range(3, len(OPTIONAL)), marks=pytest.mark.full)],
    ids=["few", "rest"],
)
def test_every_combination_of_inputs_makes_the_right_pipelines_on_the_oldest_gitlab(sizes):
    assert OPTIONAL.keys() == next(yaml.safe_load_all(TEMPLATE))["spec"]["inputs"].keys()
    for size in sizes:
        for given in itertools.combinations(OPTIONAL, size):
            jobs = load(TEMPLATE, {name: OPTIONAL[name] for name in given}, version=OLDEST)
            on_tag = {"prod:review", "prod:build", "prod:push", "prod:deploy"} if "prod_env" in given else set()
            on_merge = {"review-commit", "build", "push", "deploy"} | (on_tag and {"prod:approve", *on_tag})
            assert names(create(jobs, REQUEST)) == {"review", "kaniko", "report", "teardown"}
            assert names(create(jobs, MERGE)) == on_merge
            assert names(create(jobs, TAG)) == on_tag


def test_other_branches_and_unprotected_tags_run_nothing():
    assert create(JOBS, MERGE | {"CI_COMMIT_BRANCH": "feature"}) == {}
    assert create(JOBS, TAG | {"CI_COMMIT_REF_PROTECTED": "false"}) == {}


@pytest.mark.parametrize("failing", [[], ["dagship:review"], ["dagship:kaniko"]])
def test_the_verdict_waits_for_no_other_job_and_the_last_word_for_all(failing):
    outcome = run(create(JOBS, REQUEST), fail=failing, protected={"dev": [], "prod": []})
    assert (outcome.order[0], outcome.order[-1]) == ("dagship:review", "dagship:report")
    assert not outcome.may_start_during["dagship:report"] and not outcome.dropped
    assert outcome.status == ("failed" if failing else "success")


def test_the_author_of_a_merge_needs_no_right_to_deploy_to_production():
    outcome = run(create(JOBS, MERGE), protected={"prod": ["releaser"]})
    assert outcome.status == "success" and not [name for name in outcome.order if "prod" in name]


@pytest.mark.parametrize("failing", [[], ["dagship:prod:build"], ["dagship:prod:deploy"]])
def test_a_manual_deploy_shows_its_true_colour(failing):
    played = {"dagship:prod:approve": "releaser"}
    outcome = run(create(JOBS, MERGE), fail=failing, play=played, protected={"prod": ["releaser"]})
    assert outcome.status == ("failed" if failing else "success") and not outcome.dropped


@pytest.mark.parametrize("failing", ["review-commit", "build", "push"])
def test_nothing_is_deployed_after_a_failure(failing):
    outcome = run(create(JOBS, MERGE), fail=[f"dagship:{failing}"])
    assert outcome.status == "failed" and not [name for name in outcome.order if "deploy" in name]


def test_production_gets_no_deploy_that_its_own_review_has_failed():
    on_tag = create(JOBS, TAG)
    assert on_tag["dagship:prod:review"].environment == "prod"
    outcome = run(on_tag, fail=["dagship:prod:review"])
    assert outcome.status == "failed" and "dagship:prod:deploy" not in outcome.order


@pytest.mark.parametrize(("inputs", "expected"), [({"dev_env": "stage"}, "stage"), ({"review_env": "live"}, "live")])
def test_only_merge_requests_follow_review_env(inputs, expected):
    jobs = load(TEMPLATE, inputs)
    assert {jobs[name]["variables"]["DAGSHIP_ENV"] for name in create(jobs, REQUEST)} == {expected}
    assert {jobs[name]["variables"]["DAGSHIP_ENV"] for name in create(jobs, MERGE)} == {inputs.get("dev_env", "dev")}


def test_a_merge_request_has_only_its_reviews_identity_and_no_other_job_has_a_cache():
    assert {job.environment for job in create(JOBS, REQUEST).values()} == {"review/dagship-7"}
    assert all(JOBS[name]["cache"] == [] for name in create(JOBS, MERGE) | create(JOBS, TAG))


def test_both_templates_have_the_same_defaults_and_call_the_same_jobs():
    workflow = yaml.safe_load((ROOT / ".github/workflows/pipeline.yml").read_text())
    on_github = workflow[True]["workflow_call"]["inputs"]
    on_gitlab = next(yaml.safe_load_all(TEMPLATE))["spec"]["inputs"]
    for name in (on_github.keys() & on_gitlab.keys()) - {"kit_url"}:
        assert on_github[name]["default"] == on_gitlab[name]["default"], name
    steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
    called_on_github = {step["with"]["job"] for step in steps if step.get("uses", "").endswith("/job")}
    assert called_on_github == {job["variables"].get("DAGSHIP_JOB") for job in JOBS.values()} - {None}
    has_cache = {name for name, job in workflow["jobs"].items() if "actions/cache" in str(job)}
    assert has_cache == {"review"}
