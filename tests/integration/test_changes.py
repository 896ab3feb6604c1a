"""What a review takes for a change, judged on manifests that real dbt wrote."""

import json
import random
import re
import shutil
import subprocess
import textwrap

import pytest

from dagship import files
from dagship.engines import changes
from dagship.engines.dbt import aspects, contracts, edited_views, manifest, surroundings
from dagship.engines.dbt.project import DbtProject
from dagship.engines.dbt.project_files import ProjectFiles
from dagship.engines.dbt.surroundings import Surroundings
from dagship.project import Project
from tests.rig import tools
from tests.rig.samples import PLAIN_DBT

PROPERTIES = """
    sources:
      - name: raw
        schema: main
        tables: [{name: events, columns: [{name: id}]}]
    models:
      - name: a
        description: The first model
        columns: [{name: id, description: A key, data_tests: [not_null]}]
      - name: reads_meta
        config: {meta: {factor: 2}}
      - name: stamped
        config: {grants: {select: []}}
      - name: orders
        access: public
        latest_version: 1
        config: {materialized: table, contract: {enforced: true}}
        columns:
          - {name: id, data_type: integer, constraints: [{type: not_null}]}
          - {name: note, data_type: varchar(10)}
        versions: [{v: 1}]
    unit_tests:
      - name: b_copies
        model: b
        given: [{input: ref('a'), format: csv, fixture: one}]
        expect: {rows: [{id: 1}]}
    exposures:
      - {name: board, type: dashboard, owner: {name: Finance}, depends_on: [ref('report')]}
"""
SHOP = PLAIN_DBT | {
    "dbt_project.yml": "name: shop\nprofile: shop\non-run-end: ['{{ at_the_end() }}']",
    "models/schema.yml": PROPERTIES,
    "models/guarded.sql": "select {% if execute %}{{ outer() }}{% else %}1{% endif %} as graph, 1 as unused",
    "models/hooked.sql": "{{ config(post_hook='{{ in_hook() }}') }} select 1 as id",
    "models/reads_meta.sql": "select {{ model.config.get('meta', {}).get('factor', 1) }} as id",
    "models/computed.sql": "select 1 as {{ env_var('COL_' ~ 'A', 'id') }}",
    "models/stamped.sql": """
        {{ config(post_hook="select '" ~ invocation_id ~ "'", meta={'at': run_started_at.isoformat()}) }}
        select 1 as id
    """,
    "models/orders_v1.sql": "select 1 as id, 'x'::varchar(10) as note",
    "models/report.sql": "select id from {{ ref('orders') }}",
    "macros/all.sql": """
        {% macro outer() %}{{ adapter.dispatch('inner')() }}{% endmacro %}
        {% macro default__inner() %}2{% endmacro %}
        {% macro in_hook() %}select 3{% endmacro %}
        {% macro at_the_end() %}select 4{% endmacro %}
        {% macro unused() %}5{% endmacro %}
    """,
    "seeds/rates.csv": "id\n1\n",
    "snapshots/history.yml": """
        snapshots:
          - {name: history, relation: ref('rates'), config: {unique_key: id, strategy: check, check_cols: all}}
    """,
    "tests/positive.sql": "select * from {{ ref('rates') }} where id < 0",
    "tests/fixtures/one.csv": "id\n1\n",
}
EVERYTHING = "everything"
EVERY_NODE = {
    "a",
    "b",
    "guarded",
    "hooked",
    "reads_meta",
    "computed",
    "stamped",
    "orders",
    "report",
    "rates",
    "history",
}
EVERY_NODE |= {"events", "twice", "positive", "not_null_a_id", "b_copies"}


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    function = {
        "functions/twice.sql": "select x * 2",
        "functions/schema.yml": "functions: [{name: twice, arguments: [{name: x, data_type: int}], returns: {data_type: int}}]",
    }
    for name, text in (SHOP | function).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text).lstrip("\n"))
    subprocess.run([tools.dbt() / "dbt", "parse"], cwd=root, env=tools.OFFLINE, check=True, capture_output=True)
    return root


class Edit:
    """A copy of the parsed project, which a test edits as dbt would."""

    def __init__(self, root):
        self.root, self.sources = root, DbtProject.read(root).sources()
        self.manifest = json.loads((root / "target/manifest.json").read_bytes())
        self.nodes, self.macros, self.variables = self.manifest["nodes"], self.manifest["macros"], {}
        self.deploy()

    def aspects(self):
        texts = ProjectFiles("shop", self.sources, {"kit": "kit", "other": "other"})
        return aspects.of(self.manifest, texts, Surroundings({}, {}, self.variables))

    def deploy(self):
        self.baseline = {changes.FILE: json.dumps(self.aspects()).encode()}

    def built(self):
        now = self.aspects()
        entries = {key: node for section in aspects.NODE_SECTIONS for key, node in self.manifest[section].items()}
        parents = {key: entries[key].get("depends_on", {}).get("nodes", []) for key in now if key}
        taken = changes.since(self.baseline, now, parents)
        return EVERYTHING if taken.is_everything else {entries[key]["name"] for key in taken.reasons}

    def add_macro(self, name, body=""):
        sql = f"{{% macro {name}() %}}{body}{{% endmacro %}}"
        self.macros[f"macro.shop.{name}"] = self.macros["macro.shop.unused"] | {"name": name, "macro_sql": sql}


@pytest.fixture
def edit(parsed):
    return Edit(parsed)


# Written out here, so that a key cannot become harmless without a change to this test.
HARMLESS = {"created_at", "root_path", "build_path", "compiled_path", "checksum", "patch_path", "unrendered_config"}
HARMLESS |= {"description", "source_description", "doc_blocks", "docs", "tags", "group", "access", "primary_key"}
SCHEMA_KEYS = """
import dataclasses, json, typing
from dbt.artifacts import resources as r
def keys(kind):
    return [field.metadata.get("alias") or field.name for field in dataclasses.fields(kind)]
kinds = [r.Model, r.Seed, r.Snapshot, r.SingularTest, r.GenericTest, r.SourceDefinition, r.UnitTestDefinition, r.Function, r.HookNode]
print(json.dumps({kind.__name__: [keys(kind), keys(typing.get_type_hints(kind)["config"]), keys(r.ColumnInfo)] for kind in kinds}))
"""
SAMPLES = {
    "Model": ("nodes", "model.shop.a"),
    "Seed": ("nodes", "seed.shop.rates"),
    "Snapshot": ("nodes", "snapshot.shop.history"),
    "SingularTest": ("nodes", "test.shop.positive"),
    "GenericTest": ("nodes", "test.shop.not_null_a_id"),
    "HookNode": ("nodes", "operation.shop"),
    "SourceDefinition": ("sources", "source.shop.raw.events"),
    "UnitTestDefinition": ("unit_tests", "unit_test.shop"),
    "Function": ("functions", "function.shop.twice"),
}


def another(value, key, chance):
    word = f"x{chance.randrange(10**9)}"
    if key == "columns":
        return (value or {}) | {word: {"name": word, "data_type": "int"}}
    if isinstance(value, dict) or key in ("contract", "meta", "persist_docs", "depends_on"):
        return (value or {}) | {word: word}
    if isinstance(value, list):
        return [*value, {word: word}]
    return not value if isinstance(value, bool) else word


def test_every_key_of_dbts_schema_counts_unless_it_is_harmless(edit):
    schema = json.loads(subprocess.check_output([tools.dbt() / "python", "-c", SCHEMA_KEYS]))
    # dbt's own macros only make each of the several hundred comparisons slower.
    edit.manifest["macros"] = {key: macro for key, macro in edit.macros.items() if key.startswith("macro.shop.")}
    edit.deploy()
    chance, wrong, tried = random.Random(14), [], 0
    for kind, (section, prefix) in SAMPLES.items():
        node = next(node for key, node in edit.manifest[section].items() if key.startswith(prefix))
        parts = [node, node["config"], *node.get("columns", {}).values()]
        for part, keys in zip(parts, schema[kind], strict=False):
            is_column = part is not node and part is not node["config"]
            for key in [*keys, "from_a_later_dbt"]:
                original = dict(part)
                part[key] = another(part.get(key), key, chance)
                is_removed = key == "enabled" and bool(changes.removed(edit.baseline, edit.aspects()))
                counts = is_removed or edit.built() != set()
                part.clear(), part.update(original)
                tried += 1
                # A column that has only a name and a description declares nothing.
                if counts == (key in HARMLESS or (is_column and key in ("name", "config"))) and not (
                    is_column and key == "config"
                ):
                    wrong.append((kind, key))
    assert not wrong and tried > 500


@pytest.mark.parametrize(
    ("macro", "built"),
    [("default__inner", {"guarded"}), ("in_hook", {"hooked"}), ("unused", set()), ("at_the_end", EVERYTHING)],
)
def test_a_macro_builds_what_names_it(edit, macro, built):
    edit.macros[f"macro.shop.{macro}"]["macro_sql"] += " "
    assert edit.built() == built


@pytest.mark.parametrize(
    ("macro", "built"),
    [
        ("duckdb__inner", {"guarded"}),
        ("materialization_table_duckdb", {"orders", "report"}),
        ("snapshot_check_strategy", EVERY_NODE),
        ("test_not_null", {"not_null_a_id"}),
        ("duckdb__create_view_as", EVERY_NODE),
        ("ref", EVERY_NODE),
    ],
)
def test_a_new_macro_builds_what_would_call_it(edit, macro, built):
    edit.add_macro(macro)
    assert edit.built() == built


@pytest.mark.parametrize(
    "code",
    [
        "{{ context['un' ~ 'used']() }}",
        "{{ shop['un' ~ 'used']() }}",
        "{% set package = shop %}",
        "{{ adapter.dispatch('un' ~ 'used')() }}",
        "{{ render(text) }}",
        "{{ f('}}') ~ unused() }}",
        "{{ f({'a': {'b': {'c': 1}}}) ~ unused() }}",
        "{% set call = unused %}",
    ],
)
def test_a_name_that_is_computed_or_hard_to_see_is_still_followed(edit, code):
    edit.nodes["model.shop.report"]["raw_code"] += code
    edit.deploy()
    edit.macros["macro.shop.unused"]["macro_sql"] += " "
    assert edit.built() == {"report"}


def test_a_description_builds_only_what_shows_or_reads_it(edit):
    a = edit.nodes["model.shop.a"]
    a["description"] = a["columns"]["id"]["description"] = "Another"
    a["columns"]["later"] = a["columns"]["id"] | {"name": "later"}
    a["config"]["meta"] = {"dagship": {"pool": "slow"}}
    assert edit.built() == set()
    a["config"]["persist_docs"] = {"columns": True}
    edit.deploy()
    a["columns"]["id"]["description"] = "It's new"
    assert edit.built() == {"a"}
    a["raw_code"] += "{{ model.description }}"
    edit.deploy()
    a["description"] = "A third"
    assert edit.built() == {"a", "b", "not_null_a_id", "b_copies"}


@pytest.mark.parametrize(("reader", "built"), [("macro.shop.in_hook", "hooked"), ("macro.shop.at_the_end", "a")])
def test_a_reader_of_the_graph_runs_when_anything_in_it_changes(edit, reader, built):
    edit.macros[reader]["macro_sql"] += "{{ graph.nodes | length }}"
    edit.deploy()
    edit.manifest["exposures"]["exposure.shop.board"]["type"] = "notebook"
    assert edit.built() == {built}
    edit.deploy()
    del edit.nodes["model.shop.computed"], edit.sources["models/computed.sql"]
    assert edit.built() == {built}
    edit.deploy()
    edit.nodes["model.shop.report"]["raw_code"] += " "
    assert edit.built() == {"report", built} - {"a"}


def test_what_a_packages_hook_might_call_or_read_only_makes_it_run(edit):
    sql = "{% macro upload(name) %}{{ context[name]() }}{{ env_var(name) }}{% endmacro %}"
    upload = {"name": "upload", "package_name": "kit", "macro_sql": sql}
    edit.macros["macro.kit.upload"] = edit.macros["macro.shop.unused"] | upload
    edit.macros["macro.shop.at_the_end"]["macro_sql"] += "{{ kit.upload('x') }}"
    for change, built in [("shop.in_hook", {"hooked"}), ("shop.unused", {"a"}), ("kit.upload", EVERYTHING)]:
        edit.deploy()
        edit.macros[f"macro.{change}"]["macro_sql"] += " "
        assert edit.built() == built
    edit.deploy()
    edit.variables["ANY"] = "x"
    assert edit.built() == {"a"}


def test_a_hook_that_computes_names_does_not_reach_the_macros_of_another_package(edit):
    sql = "{% macro upload(name) %}{{ context[name]() }}{% endmacro %}"
    edit.macros["macro.kit.upload"] = edit.macros["macro.shop.unused"] | {"name": "upload", "package_name": "kit"}
    edit.macros["macro.kit.upload"]["macro_sql"] = sql
    edit.macros["macro.other.pad"] = edit.macros["macro.shop.unused"] | {"name": "pad", "package_name": "other"}
    edit.macros["macro.shop.at_the_end"]["macro_sql"] += "{{ kit.upload('x') }}"
    edit.macros["macro.shop.in_hook"]["macro_sql"] += "{{ other.pad() }}"
    edit.deploy()
    edit.macros["macro.other.pad"]["macro_sql"] += " "
    assert edit.built() == {"hooked"}


def test_a_computed_variable_builds_its_reader(edit):
    edit.variables["OTHER"] = "x"
    assert edit.built() == set()
    edit.variables["COL_A"] = "x"
    assert edit.built() == {"computed"}


def test_a_volatile_config_is_compared_as_it_was_written(edit):
    edit.nodes["model.shop.stamped"]["config"]["post-hook"][0]["sql"] = "select 'another id'"
    edit.sources["models/schema.yml"] = edit.sources["models/schema.yml"].replace(b"The first", b"One")
    assert edit.built() == set()
    edit.sources["models/schema.yml"] = edit.sources["models/schema.yml"].replace(b"select: []", b"select: [x]")
    assert edit.built() == {"stamped"}


@pytest.mark.parametrize(
    ("name", "text", "built"),
    [
        ("dbt_project.yml", b"\nflags: {store_failures: true}", EVERYTHING),
        ("dbt_project.yml", b"\nquoting: {schema: false}", EVERYTHING),
        ("dbt_project.yml", b"\n# A comment", set()),
        ("catalogs.yml", b"catalogs: []", EVERYTHING),
        ("vars.yml", b"vars: {n: 1}", EVERYTHING),
        ("macros/helper.py", b"x = 1", EVERYTHING),
        ("models/README.md", b"Notes", set()),
        ("seeds/rates.csv", b"2\n", {"rates", "history", "positive"}),
    ],
)
def test_a_file_is_traced_or_builds_everything(edit, name, text, built):
    edit.sources[name] = edit.sources.get(name, b"") + text
    assert edit.built() == built


@pytest.mark.parametrize("change", ["dbt_version", "section", "own macro", "hook"])
def test_what_belongs_to_no_node_builds_everything(edit, change):
    if change == "dbt_version":
        edit.manifest["metadata"]["dbt_version"] = "1.11.99"
    elif change == "section":
        edit.manifest["from_a_later_dbt"] = {"x": 1}
    elif change == "own macro":
        edit.macros["macro.dbt.statement"]["macro_sql"] += " "
    else:
        del edit.nodes["operation.shop.shop-on-run-end-0"]
    assert edit.built() == EVERYTHING


def test_a_disabled_test_counts_for_nothing_wherever_dbt_lists_it(edit):
    key = next(key for key in edit.nodes if key.startswith("test.shop.not_null"))
    edit.nodes[key]["config"]["enabled"] = False
    after_a_full_parse = edit.aspects()
    edit.manifest["disabled"][key] = [edit.nodes.pop(key)]
    assert edit.aspects() == after_a_full_parse


@pytest.mark.parametrize(
    ("adapter", "cloned", "unchecked"),
    [
        ("bigquery", ["model.shop.orders.v1"], ["model.shop.report"]),
        ("snowflake", [], ["model.shop.report"]),
        ("postgres", [], []),
    ],
)
def test_a_view_that_only_a_full_refresh_replaces_is_cloned_or_not_checked(edit, tmp_path, adapter, cloned, unchecked):
    for name in ("b", "report"):
        edit.nodes[f"model.shop.{name}"]["config"]["materialized"] = "materialized_view"
    edit.deploy()
    edit.nodes["model.shop.orders.v1"]["config"]["materialized"] = "view"
    for name in ("a", "report"):
        edit.nodes[f"model.shop.{name}"]["raw_code"] += " where true"
    edit.manifest["metadata"]["adapter_type"] = adapter
    (tmp_path / "manifest.json").write_text(json.dumps(edit.manifest))
    given = (manifest.load(tmp_path / "manifest.json", edit.root), edit.baseline, edit.aspects())
    assert edited_views.in_place_of_tables(*given) == cloned
    assert [result.name.split()[0] for result in edited_views.only_refreshed(*given)] == unchecked


def test_a_baseline_of_the_first_release_builds_everything(edit):
    whole = {"vars": "0" * 64, "environment variables": "0" * 64, "materializations or adapter macros": "0" * 12}
    edit.baseline = {changes.FILE: json.dumps({"": whole, "model.shop.a": {"SQL": "0" * 12}}).encode()}
    taken = changes.since(edit.baseline, edit.aspects(), {"model.shop.a": []})
    assert taken.is_everything and "another version of dagship" in taken.reasons["model.shop.a"]


def column(name, **keys):
    return lambda model: model["columns"][name].update(keys)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["columns"].pop("note"), "the column note was removed"),
        (lambda model: model["columns"].update(more={"name": "more", "data_type": "int"}), None),
        (column("note", data_type="VARCHAR(20)"), None),
        (column("note", data_type="date"), "changed from varchar(10) to date"),
        (column("id", constraints=[]), "the column id lost its not_null constraint"),
        (lambda model: model["contract"].update(enforced=False), "no longer enforced"),
        (lambda model: model["config"].update(materialized="view"), "materialized as view"),
        (lambda model: model["config"].update(materialized="incremental"), None),
        ("deleted", "deleted or renamed"),
        ("disabled", "was disabled"),
        ("deprecated", None),
    ],
)
@pytest.mark.parametrize(("version", "status"), [(1, "failed"), (None, "warned")])
def test_contracts_break_as_they_do_for_dbt(edit, tmp_path, change, message, version, status):
    key = "model.shop.orders.v1"
    edit.nodes[key] |= {
        "version": version,
        "deprecation_date": "2001-01-01T00:00:00" if change == "deprecated" else None,
    }
    live = json.dumps(edit.manifest).encode()
    if callable(change):
        change(edit.nodes[key])
    else:
        removed = edit.nodes.pop(key)
        edit.manifest["disabled"] = {key: [removed]} if change == "disabled" else {}
    (path := tmp_path / "manifest.json").write_text(json.dumps(edit.manifest))
    results = contracts.broken(live, path, manifest.load(path, edit.root))
    assert [(result.status, result.where) for result in results] == (
        [(status, (edit.root / "models/schema.yml", 13))] if message else []
    )
    assert all(message in result.message and "board (Finance)" in result.message for result in results)


@pytest.fixture
def live(project, dbt, tmp_path):
    profile = f"shop: {{outputs: {{dev: {{type: duckdb, path: {tmp_path}/shop.duckdb, threads: 2}}}}}}"
    airflow = f"dags_path: {tmp_path}/bucket/dags"
    project.write(SHOP | {"profiles.yml": profile, "config/dev/airflow.yml": airflow})
    project.run("run", "--env", "dev"), project.run("deploy", "--env", "dev")
    return project


def review(project, code=0):
    return project.run("test", "--env", "dev", "--review", "5", code=code).text


def replace(project, name, old, new):
    text = (project / name).read_text()
    assert old in text
    (project / name).write_text(text.replace(old, new))


def test_a_fresh_parse_elsewhere_is_no_change_and_real_edits_are(live, folder, monkeypatch):
    monkeypatch.setenv("CI_JOB_ID", "7")
    monkeypatch.setenv("DBT_ENV_SECRET_KEY", "hunter2hunter2")
    elsewhere = folder("elsewhere")
    shutil.copytree(live.root, elsewhere.root, ignore=shutil.ignore_patterns("build"), dirs_exist_ok=True)
    assert "1 node removed, which nothing else reads" in review(elsewhere.write({"tests/positive.sql": None}))
    shutil.rmtree(live / "build"), shutil.rmtree(private_dir_of(live))
    assert "No changes" in live.run("plan", "--env", "dev").text

    replace(live, "macros/all.sql", "%}2{%", "%}broken({%")
    replace(live, "models/schema.yml", "factor: 2", "factor: 3")
    replace(live, "models/schema.yml", "      - {name: note, data_type: varchar(10)}\n", "")
    replace(live, "models/orders_v1.sql", ", 'x'::varchar(10) as note", "")
    monkeypatch.setenv("COL_A", "other")
    text = review(live, code=1)
    taken = set(re.findall(r"^  \w+\.shop\.([\w.]+): ", text, re.MULTILINE))
    assert taken == {"guarded", "reads_meta", "computed", "orders.v1", "report"}
    assert "model.shop.guarded failed" in text
    assert "schema.yml:13: contract of model.shop.orders.v1 failed: the column note was removed" in text


def private_dir_of(project):
    return next((files.cache_dir() / "projects").glob(f"{files.fingerprint(project.root)[:12]}-*"))


@pytest.mark.full
def test_settings_count_and_logins_do_not(project, dbt, monkeypatch):
    fields = "type: postgres, host: \"{{ env_var('DB_HOST') }}\", port: 1, dbname: d, schema: s, password: \"{{ env_var('DB_PASSWORD') }}\""
    profile = f"shop: {{outputs: {{local: {{{fields}, user: \"{{{{ env_var('DB_USER') }}}}\"}}}}}}"
    project.write(PLAIN_DBT | {"profiles.yml": profile})

    def state(**env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        engine = Project.open(project.root, "local").engine
        return engine.fingerprint(), engine.compiler.aspects[""]

    def differing(before, after):
        assert before[0] != after[0]
        return [name for name in after[1] if before[1][name] != after[1][name]]

    first = state(DB_HOST="one.invalid", DB_USER="deployer", DB_PASSWORD="first-password")
    assert state(DB_USER="reviewer", DB_PASSWORD="second-password") == first
    project.write({"config/base/dbt.yml": "python_packages: [pandas]", "config/base/bash.yml": "envs: {TZ: UTC}"})
    assert differing(first, state(DB_HOST="two.invalid")) == ["environment variables", "the profile", "python_packages"]


def test_an_own_dockerfile_counts_and_so_does_dotenv_once_dbt_reads_it(project, dbt):
    project.write(PLAIN_DBT)

    def state():
        compiler = Project.open(project.root, "local").engine.compiler
        given = (compiler.settings, compiler.profile, compiler.parser)
        return [surroundings.of(*given, dbt_version=(1, minor), adapter_version=None).settings for minor in (11, 12)]

    def differing(files):
        before = state()
        project.write(files)
        return [[name for name in old if old[name] != new[name]] for old, new in zip(before, state(), strict=True)]

    recipe = [["the image's recipe"]] * 2
    assert differing({".env": "REGION=eu"}) == [[], [".env"]]
    assert differing({".env": "# Where we sell\nREGION=eu\nDB_PASSWORD=hunter2hunter2"}) == [[], []]
    assert differing({"requirements.txt": "dbt-core==1.10.0"}) == [[], []]
    assert differing({"Dockerfile": "FROM python:3.12\nCOPY . .\nRUN pip install -r requirements.txt"}) == recipe
    assert differing({"requirements.txt": "dbt-core==1.11.0"}) == recipe
    assert differing({"config/base/execution_env.yml": "image: {build_args: {DBT: '1.12'}}"}) == recipe
