import json
import random

import pytest

from dagship import order
from dagship.engines.dbt import manifest
from dagship.errors import BadInput
from dagship.writers import lookml
from tests.rig.samples import IN_PODS, airbyte_files, edges, from_manifest, node, source

EPHEMERAL = {"config": {"materialized": "ephemeral"}}
RAW = "source.shop.raw.orders"


def check(name, *parents):
    return node(name, *parents, kind="test")


def configured(project, text):
    return project.write({"config/base/airflow.yml": text})


def test_order_survives_ephemeral_and_blank_models(project):
    tasks = from_manifest(
        project, node("a"), node("e1", "a", **EPHEMERAL), node("e2", "e1", raw_code=" "), node("b", "e2")
    )
    assert edges(tasks) == {"a": set(), "b": {"a"}}


def test_a_test_blocks_only_what_lies_below_all_its_parents(project):
    models = [node("m1"), node("m2", "m1"), node("m3", "m1"), node("m4", "m2"), node("m5", "m4")]
    tasks = from_manifest(project, *models, check("t12", "m1", "m2"), check("t13", "m1", "m3"))
    assert edges(tasks) == {
        "m1": set(),
        "m2": {"m1"},
        "m3": {"m1"},
        "test.t12": {"m1", "m2"},
        "test.t13": {"m1", "m3"},
        "m4": {"test.t12"},
        "m5": {"m4"},
    }


def test_tests_on_sources_on_ephemeral_models_and_on_nothing_all_run(project):
    nodes = [
        source("orders"),
        node("e", RAW, **EPHEMERAL),
        node("a", "e"),
        check("s", RAW),
        check("t", "e"),
        check("alone"),
    ]
    assert edges(from_manifest(project, *nodes)) == {
        "source.raw.orders.test": set(),
        "e.test": {"source.raw.orders.test"},
        "a": {"e.test"},
        "test.alone": set(),
    }


def test_separate_tests_follow_their_model_but_unit_tests_stay_before_it(project):
    configured(project, "separate_tests: yes")
    tasks = from_manifest(project, node("a"), node("b", "a"), check("t", "a"), node("u", "a", kind="unit_test"))
    assert edges(tasks) == {"a": set(), "a.test": {"a"}, "b": {"a.test"}}
    assert tasks["a"]["nodes"] == ["model.shop.a", "unit_test.shop.u"]


@pytest.mark.parametrize("config", ["", "use_task_group: yes", "task_per: folder"])
def test_adding_nodes_renames_no_task(project, config):
    configured(project, config)
    first = [node("a", folder="my folder!"), node("b c", folder="x"), node("customers")]
    before = set(from_manifest(project, *first))
    more = [
        node("z", folder="my folder?"),
        node("b_c", folder="x"),
        node("customers", package="other"),
        check("t", "a"),
    ]
    assert before < set(from_manifest(project, *first, *more))


def test_folders_in_a_loop_are_merged(project):
    configured(project, "task_per: folder")
    nodes = [node("a", folder="x"), node("b", "a", folder="y"), node("c", "b", folder="x"), node("d", "c", folder="z")]
    tasks = from_manifest(project, *nodes)
    assert edges(tasks) == {"models.x": set(), "models.z": {"models.x"}}
    assert sorted(tasks["models.x"]["nodes"]) == ["model.shop.a", "model.shop.b", "model.shop.c"]


def test_one_task_for_the_project_has_a_short_command(project):
    configured(project, "task_per: project")
    tasks = from_manifest(project, *(node(f"m{n}") for n in range(50)), source("orders"), check("s", RAW))
    assert (list(tasks), len(tasks["dbt_build"]["nodes"]), tasks["dbt_build"]["command"][-2:]) == (
        ["dbt_build"],
        51,
        ["--select", "fqn:shop"],
    )


@pytest.mark.parametrize(
    ("setting", "upstream"), [("", {"s1"}), ("seed_task: yes", {"dbt_seed"}), ("seed_task: no", set())]
)
def test_seed_task(project, setting, upstream):
    tasks = from_manifest(
        configured(project, setting), node("s1", kind="seed"), node("s2", kind="seed"), node("a", "seed.shop.s1")
    )
    assert edges(tasks)["a"] == upstream


def test_a_save_point_holds_the_next_schema_back(project):
    configured(project, "save_points: [stg, marts]\nseparate_tests: yes")
    tasks = from_manifest(
        project, node("a", schema="stg"), node("b", schema="stg"), check("t", "b"), node("c", "a", schema="marts")
    )
    assert (edges(tasks)["stg_marts_gateway"], edges(tasks)["c"]) == ({"a", "b", "b.test"}, {"a", "stg_marts_gateway"})


def test_freshness_comes_before_a_sources_models(project):
    configured(project, "source_freshness: yes")
    tasks = from_manifest(
        project, source("orders", freshness={"error_after": {"count": 1}}), source("other"), node("a", RAW)
    )
    assert edges(tasks) == {"source.raw.orders.freshness": set(), "a": {"source.raw.orders.freshness"}}


def test_a_sync_comes_before_the_models_of_its_source_or_else_before_all(project):
    project.write(airbyte_files("http://unused"))
    nodes = [node("a", RAW), node("b")]
    assert edges(from_manifest(project, source("orders"), *nodes)) == {"sync": set(), "a": {"sync"}, "b": {"sync"}}
    named = source("orders", meta={"dagship": {"airbyte": "POSTGRES_BQ_CONNECTION"}})
    assert edges(from_manifest(project, named, *nodes)) == {"sync": set(), "a": {"sync"}, "b": set()}


@pytest.mark.parametrize("spelling", ["asynchronous", "asyncronous", "asyncrounous"])
def test_models_wait_for_the_sensor_of_an_asynchronous_sync(project, spelling):
    project.write(
        {
            name: text.replace("asyncronous: false", f"{spelling}: true")
            for name, text in airbyte_files("http://unused").items()
        }
    )
    assert edges(from_manifest(project, node("a"))) == {"sync": set(), "sync.wait": {"sync"}, "a": {"sync.wait"}}


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ([check("t")], "no model, seed or snapshot"),
        ([node("a", "b"), node("b", "a")], "in a loop: model.shop."),
        ([node("a b"), node("a,b")], "no dbt selector can tell model.shop.a,b from model.shop.a b (models/a b.sql)"),
        ([node("other.x"), node("x", package="other")], "would share one task id"),
        ([node("a", meta={"dagship": {"retrys": 1}})], 'models/a.sql:1: unknown key "retrys"'),
    ],
)
def test_what_cannot_be_exact_is_refused(project, nodes, said):
    assert said in from_manifest(project, *nodes, code=2).err
    assert not (project / "build/local/dags").exists()


@pytest.mark.parametrize(
    ("version", "dbt", "selection"), [(7, "1.3.0", "cautious"), (9, "1.5.0", "empty"), (20, "2.0.0", "empty")]
)
def test_old_and_new_manifests_are_read(project, version, dbt, selection):
    tasks = from_manifest(
        project, node("a", novelty=[1]), node("b", "model.lib.x"), node("x", package="lib"), version=version, dbt=dbt
    )
    assert edges(tasks) == {"a": set(), "b": {"lib.x"}, "lib.x": set()}
    assert selection in tasks["a"]["command"]


def test_the_projects_own_warning_options_survive(project):
    project.write(IN_PODS | {"dbt_project.yml": "name: shop\nflags:\n  warn_error_options: {error: [X], silence: [Y]}"})
    command = from_manifest(project, node("a"))["a"]["command"]
    assert json.loads(command[command.index("--warn-error-options") + 1]) == {
        "error": ["X", "NoNodesForSelectionCriteria"],
        "silence": ["Y"],
    }


def test_a_warning_option_may_be_empty_but_not_of_another_form(project):
    project.write(IN_PODS | {"dbt_project.yml": "name: shop\nflags:\n  warn_error_options:\n    silence:"})
    assert '{"error": ["NoNodesForSelectionCriteria"]}' in from_manifest(project, node("a"))["a"]["command"]
    project.write({"dbt_project.yml": "name: shop\nflags:\n  warn_error_options: [X]"})
    assert 'dbt_project.yml:3: "warn_error_options" has the wrong form' in from_manifest(project, node("a"), code=2).err


@pytest.mark.parametrize(
    "meta", [{"dimension": "id"}, {"measures": ["sum"]}, {"measures": {"m": {"type": "sum", "filters": {"a": 1}}}}]
)
def test_looker_meta_of_another_form_is_named(project, meta):
    from_manifest(project, node("a", columns={"id": {"name": "id", "data_type": "int", "meta": meta}}))
    with pytest.raises(BadInput, match="has the wrong form"):
        lookml.render(manifest.load(project / "manifest.json", project.root), {}, "warehouse")


def test_hooks_beside_per_model_tasks_get_a_warning(project):
    from_manifest(project, node("a"), node("hook", kind="operation"))
    assert "task_per: project" in project.run("dags", "--manifest", project / "manifest.json").err


def test_a_chain_can_be_thousands_deep(project):
    tasks = from_manifest(
        project, node("m0"), *(node(f"m{n + 1}", f"m{n}") for n in range(5000)), check("t", "m0", "m2500")
    )
    assert edges(tasks)["m2501"] == {"test.t"}


@pytest.mark.parametrize("seed", range(20))
def test_tasks_keep_exactly_the_order_of_dbt_build(project, seed):
    chance = random.Random(seed)
    parents = {f"m{n}": chance.sample([f"m{k}" for k in range(n)], min(n, chance.randint(0, 2))) for n in range(14)}
    hidden = set(chance.sample(sorted(parents), 3))
    tests = {f"t{n}": chance.sample(sorted(parents), chance.randint(1, 3)) for n in range(8)}
    configured(project, f"separate_tests: {seed % 2 == 0}")
    models = [node(name, *above, **(EPHEMERAL if name in hidden else {})) for name, above in parents.items()]
    tasks = from_manifest(project, *models, *(check(name, *above) for name, above in tests.items()))
    owner = {key.split(".")[-1]: name for name, task in tasks.items() for key in task["nodes"]}
    assert sum(len(task["nodes"]) for task in tasks.values()) == len(owner) == 11 + 8
    for model in parents.keys() - hidden:
        above = order.reach(parents, parents[model])
        expected = {owner[name] for name in above - hidden} | {
            owner[name] for name in tests if above.issuperset(tests[name])
        }
        assert order.reach(edges(tasks), tasks[model]["upstream"]) == expected


def test_tests_that_only_a_parent_tells_apart_are_refused_where_dbt_would_not_run_them(project):
    tests = [node("same", parent, kind="test", unique_id=f"test.shop.same.{parent}") for parent in "ab"]
    nodes = (node("a"), node("b"), *tests)
    assert from_manifest(project, *nodes, dbt="1.9.0")["a"]["nodes"] == ["model.shop.a", "test.shop.same.a"]
    assert "no dbt selector can tell" in from_manifest(project, *nodes, dbt="1.8.10", code=2).err
