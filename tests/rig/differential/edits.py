"""Edits of the shop, drawn from dbt's own configs and properties. `keys` names those that an edit is about."""

import textwrap
from dataclasses import dataclass, field

from tests.rig.differential.shop import LAST_YEAR


@dataclass(frozen=True)
class Edit:
    name: str
    keys: str
    # By file: its new text, a pair of an old and a new part of it, or None to delete it.
    files: dict
    # What the judge is expected to say. This only shows that the edit still does what its name says.
    breaks: bool
    only_on: str | None = None
    # What the tasks get from dagship's config, which plain dbt is given too.
    vars: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    # Whether a dry run must give the same verdict. It runs no test, and does not see what only rows can break.
    in_dry_run: bool = False
    # A part of the review's output.
    says: str = ""
    # The review's exit code where it is stricter than a plain build: 1 for a contract, and 4 for a write outside it.
    demanded_code: int | None = None

    def apply(self, project):
        for name, change in self.files.items():
            if isinstance(change, tuple):
                text = (project / name).read_text()
                assert text.count(change[0]) == 1, f"{name} must hold {change[0]} once"
                (project / name).write_text(text.replace(*change))
            else:
                project.write({name: change})
        if self.vars:
            project.write({"config/dev/dbt.yml": f"vars: {self.vars}"})
        if self.env:
            project.write({"config/dev/bash.yml": f"envs: {self.env}"})


def breaking(name, keys, files, **more):
    return Edit(name, keys, files, breaks=True, **more)


def harmless(name, keys, files, **more):
    return Edit(name, keys, files, breaks=False, **more)


def config(model, settings):
    """Add to the config() of one of the incremental models."""
    return {f"models/{model}.sql": ("materialized='incremental',", f"materialized='incremental', {settings},")}


def of_customers(settings):
    return {"models/customers.yml": ("materialized: table,", f"materialized: table, {settings},")}


def of_totals_test(settings):
    return {"models/totals.yml": ("least: 0}, config: {severity: error}", f"least: 999}}, config: {{{settings}}}")}


def of_rates(settings):
    return {"seeds/rates.yml": ("enabled: true", settings)}


def of_history(settings):
    return {"snapshots/order_history.yml": ("check_cols: [amount]", settings)}


def in_project(lines):
    return {"dbt_project.yml": ("profile: shop\n", f"profile: shop\n{textwrap.dedent(lines)}\n")}


def wider_merged(settings=""):
    """A new column in an incremental model, and a view that reads it."""
    return {
        "models/merged.sql": (
            "unique_key='id') }}\nselect id,",
            f"unique_key='id'{settings}) }}}}\nselect 1 as extra, id,",
        ),
        "models/report.sql": ("merged.amount", "merged.extra"),
    }


REFRESH = "works only after a full refresh"
NOTHING = "nothing has changed"
ORDERS_TABLE = "      - name: orders\n"

MODELS = [
    breaking("a view loses a column that its test reads", "", {"models/orders.sql": ("customer_id, ", "")}),
    harmless(
        "a view is tested against a table that is behind its source", "", {"models/orders.sql": ("id, c", "id,  c")}
    ),
    breaking("a table loses a column", "", {"models/customers.sql": ("id, name", "id")}, in_dry_run=True),
    harmless("a table gains a column", "", {"models/customers.sql": ("id, name", "id, name, 1 as extra")}),
    breaking("an ephemeral model loses a column", "", {"models/large_orders.sql": ("id, amount", "id")}),
    breaking(
        "a table fails on its rows", "", {"models/customers.sql": ("id, name", "id, name, cast(name as int) as n")}
    ),
    breaking("a model that others read is deleted", "", {"models/large_orders.sql": None}),
    harmless("a model that nothing reads is deleted", "", {"models/replaced.sql": None}),
    harmless(
        "a new model has an alias after a ref",
        "",
        {"models/new.sql": "select c.id from {{ ref('customers') }} c"},
        in_dry_run=True,
    ),
    harmless(
        "a table reads its own last rows",
        "",
        {"models/customers.sql": ("id, name", "id, name, (select count(*) from {{ this }}) as before")},
    ),
    breaking("a model that others read is disabled", "enabled", of_customers("enabled: false")),
    harmless(
        "a model that only tests read is disabled",
        "enabled",
        {
            "models/totals.yml": ("materialized: table,", "enabled: false,"),
            "analyses/look.sql": None,
            "models/report.sql": ("select ", "select 1 as one, "),
        },
    ),
    harmless("a table is moved", "alias schema", of_customers("alias: clients, schema: crm")),
    breaking("an alias is taken", "alias", of_customers("alias: totals")),
    breaking("a database does not exist", "database", of_customers("database: nowhere")),
    harmless(
        "a table becomes a view", "materialized", {"models/totals.yml": ("materialized: table", "materialized: view")}
    ),
    harmless(
        "a view becomes incremental",
        "materialized",
        {"models/report.sql": ("select ", "{{ config(materialized='incremental') }} select ")},
    ),
    breaking("a materialization is unknown", "materialized", {"models/totals.yml": (": table", ": tabel")}),
    breaking("a pre-hook is broken", "pre_hook", of_customers("pre_hook: select nope")),
    harmless(
        "a post-hook edits its table", "post_hook", of_customers("post_hook: \"update {{ this }} set name = 'x'\"")
    ),
    breaking("a header is broken", "sql_header", of_customers("sql_header: 'select nope;'")),
    breaking("a grant names no role", "grants", of_customers("grants: {select: [nobody_here]}"), only_on="postgres"),
    harmless("a table is granted to all", "grants", of_customers("grants: {select: [public]}")),
    breaking("an index names no column", "indexes", of_customers("indexes: [{columns: [nope]}]"), only_on="postgres"),
    harmless("a table is not logged", "unlogged", of_customers("unlogged: true"), only_on="postgres"),
    harmless(
        "a stored description has quotes",
        "persist_docs description",
        {"models/customers.yml": ("The key", 'It\'s "a" key; --')},
    ),
    breaking(
        "a stored description holds dbt's own quote",
        "description",
        {"models/customers.yml": ("The key", "$dbt_comment_literal_block$")},
    ),
    harmless(
        "a model is only described",
        "tags docs",
        {"models/orders.yml": ("view}", "view, tags: [daily], docs: {show: false}}"), "models/docs.md": ("One", "A")},
        says=NOTHING,
    ),
    breaking("the meta that a model reads", "meta", {"models/totals.yml": ("factor: 1", "factor: -1")}),
    breaking("a model becomes private", "access group", of_customers("access: private, group: finance")),
]

INCREMENTAL = [
    breaking(
        "a typo in the incremental branch",
        "",
        {
            "models/replaced.sql": (
                "') }}\nselect id, name from {{ ref('customers') }}",
                "') }}\nselect id, name from {{ ref('customers') }} {% if is_incremental() %} where nope {% endif %}",
            )
        },
        in_dry_run=True,
        says=REFRESH,
    ),
    harmless(
        "a typo in the branch of a full refresh",
        "",
        {"models/appended.sql": ("where id > 0", "where nope > 0")},
        in_dry_run=True,
        says="a full refresh would fail",
    ),
    breaking("a new column is ignored", "on_schema_change", wider_merged(), says=REFRESH),
    harmless("a new column is appended", "on_schema_change", wider_merged(", on_schema_change='append_new_columns'")),
    breaking("a new column is forbidden", "on_schema_change", wider_merged(", on_schema_change='fail'"), says=REFRESH),
    harmless("a new column comes with a full refresh", "full_refresh", wider_merged(", full_refresh=true")),
    breaking("a column changes its type", "", {"models/merged.sql": ("id, amount", "id, 'x' || amount as amount")}),
    breaking("a unique key is dropped", "unique_key", {"models/replaced.sql": (", unique_key='id'", "")}, says=REFRESH),
    breaking("a strategy appends again", "incremental_strategy", {"models/replaced.sql": ("delete+insert", "append")}),
    harmless("a strategy merges", "incremental_strategy", {"models/replaced.sql": ("delete+insert", "merge")}),
    breaking(
        "a predicate names no column", "incremental_predicates", config("merged", "incremental_predicates=['nope > 0']")
    ),
    breaking("a merge updates no column", "merge_update_columns", config("merged", "merge_update_columns=['nope']")),
    harmless("a merge spares a column", "merge_exclude_columns", config("merged", "merge_exclude_columns=['id']")),
    harmless(
        "batches look further back",
        "lookback begin concurrent_batches",
        {"models/batches.sql": ("-01-01', lookback=1", "-02-01', lookback=2, concurrent_batches=false")},
    ),
    breaking("a batch has no valid size", "batch_size", {"models/batches.sql": ("'year'", "'week'")}),
    breaking(
        "a source's event time is no column", "event_time", {"models/sources.yml": ("time: ordered_at", "time: nope")}
    ),
    breaking(
        "only one batch fails",
        "",
        {"models/batches.sql": ("select id,", "select cast('x' || id as int) as id,")},
    ),
    breaking(
        "a materialized view gains a column that is read",
        "",
        {"models/rollup.sql": ("select id,", "select id, 1 as extra,"), "models/doubled.sql": ("(amount)", "(extra)")},
        only_on="postgres",
        in_dry_run=True,
        says=REFRESH,
    ),
    harmless(
        "a materialized view gains a column, and is dropped with its table",
        "",
        {
            "models/merged.sql": ("'incremental', incremental_strategy='merge'", "'table'"),
            "models/rollup.sql": ("select id,", "select id, 1 as extra,"),
            "models/doubled.sql": ("(amount)", "(extra)"),
        },
        only_on="postgres",
    ),
    breaking(
        "a materialized view is refreshed from changed rows",
        "",
        {"models/merged.sql": ("id, amount", "id, -amount as amount")},
        only_on="postgres",
    ),
    breaking(
        "a materialized view may not change its indexes",
        "on_configuration_change",
        {"models/rollup.sql": ("['id']}]", "['amount']}], on_configuration_change='fail'")},
        only_on="postgres",
    ),
    harmless(
        "a materialized view keeps its indexes",
        "on_configuration_change",
        {"models/rollup.sql": ("['id']}]", "['id']}], on_configuration_change='fail'")},
        only_on="postgres",
    ),
]

SEEDS_AND_SNAPSHOTS = [
    breaking("a seed's row fails a test", "", {"seeds/rates.csv": ("2,7", "2,0")}),
    breaking("a seed gains a column", "", {"seeds/rates.csv": "id,rate,note\n1,5,a\n"}, says=REFRESH),
    harmless(
        "a seed gains a column and is refreshed",
        "full_refresh column_types quote_columns",
        {"seeds/rates.csv": "id,rate,note\n1,5,a\n"}
        | of_rates("full_refresh: true, quote_columns: true, column_types: {rate: bigint}"),
    ),
    breaking("a seed has another delimiter", "delimiter", of_rates("delimiter: ';'")),
    harmless(
        "a snapshot gains a column", "", {"snapshots/customer_history.sql": ("id, name,", "id, name, 1 as extra,")}
    ),
    breaking(
        "a snapshot's time is no column", "updated_at", {"snapshots/customer_history.sql": ("='updated_at'", "='nope'")}
    ),
    breaking("a snapshot checks no column", "check_cols", of_history("check_cols: [nope]")),
    harmless(
        "a snapshot changes its strategy",
        "strategy dbt_valid_to_current",
        {
            "snapshots/order_history.yml": (
                "check, check_cols: [amount]",
                "timestamp, updated_at: ordered_at, dbt_valid_to_current: \"timestamp '9999-12-31'\"",
            )
        },
    ),
    breaking(
        "a snapshot renames dbt's columns",
        "snapshot_meta_column_names",
        of_history("check_cols: [amount], snapshot_meta_column_names: {dbt_valid_to: until}"),
        says=REFRESH,
    ),
    breaking(
        "a snapshot records deletions", "hard_deletes", of_history("check_cols: [amount], hard_deletes: new_record")
    ),
]

SOURCES_AND_TESTS = [
    breaking(
        "a source names another table",
        "identifier",
        {"models/sources.yml": (ORDERS_TABLE, f"{ORDERS_TABLE}        identifier: old_orders\n")},
    ),
    breaking(
        "a source is quoted in the wrong case",
        "quoting",
        {
            "models/sources.yml": (
                "- name: customers\n",
                "- name: customers\n        identifier: Customers\n        quoting: {identifier: true}\n",
            )
        },
        only_on="postgres",
    ),
    harmless(
        "a source's freshness is overdue",
        "freshness loaded_at_field loader",
        {
            "models/sources.yml": (
                "- name: queue",
                "- name: queue\n        config: {loaded_at_field: nope, freshness: {error_after: {count: 1, period: day}}}\n    loader: by_script",
            )
        },
    ),
    breaking(
        "a source gets a test that fails",
        "data_tests tests",
        {"models/sources.yml": ("{name: id}", "{name: id, tests: [accepted_values: {arguments: {values: [1]}}]}")},
    ),
    breaking("a test's argument", "arguments", of_totals_test("")),
    harmless("a test that fails only warns", "severity", of_totals_test("severity: warn"), says="1 warned"),
    harmless("a test allows some failures", "error_if warn_if", of_totals_test("error_if: '>5', warn_if: '>3'")),
    harmless("a test leaves out the rows that fail", "where limit", of_totals_test("where: total < 0, limit: 5")),
    breaking(
        "a test counts in another way",
        "fail_calc",
        {"models/totals.yml": ("severity: error", "fail_calc: count(*) + 1")},
    ),
    harmless(
        "a test stores its failures",
        "store_failures store_failures_as",
        {"models/totals.yml": ("severity: error", "store_failures: true, store_failures_as: view")},
    ),
    breaking(
        "a tested column is quoted in the wrong case",
        "quote",
        {"models/totals.yml": ("- name: total\n", "- name: Total\n        quote: true\n")},
        only_on="postgres",
    ),
    breaking("a generic test's own code", "", {"tests/generic/at_least.sql": (" < ", " > ")}),
    breaking("a singular test", "", {"tests/rates_are_positive.sql": ("<= 0", "<= 5")}),
    breaking("a unit test expects other rows", "expect", {"models/incremental.yml": ("{id: 2}", "{id: 3}")}),
    breaking("a unit test's fixture", "given", {"tests/fixtures/two_orders.csv": ("2", "5")}),
    breaking(
        "a unit test's overrides", "overrides", {"models/incremental.yml": ("incremental: true", "incremental: false")}
    ),
]

CONTRACTS = [
    breaking("a model leaves its contract", "contract", {"models/accounts_v2.sql": ("select id", "select id, name")}),
    breaking(
        "a contract names another type", "data_type columns", {"models/accounts.yml": ("type: text", "type: date")}
    ),
    breaking(
        "the rows break a new constraint",
        "constraints",
        {"models/accounts.yml": ("{type: not_null}", "{type: not_null}, {type: check, expression: id > 1}")},
    ),
    breaking(
        "the latest version lacks a column", "latest_version", {"models/accounts.yml": ("version: 1", "version: 2")}
    ),
    harmless(
        "a version is added, and another is deprecated",
        "versions v defined_in deprecation_date",
        {
            "models/accounts.yml": (
                "- {v: 1}",
                f"- {{v: 1, deprecation_date: {LAST_YEAR + 5}-01-01}}\n      - {{v: 3, defined_in: third}}",
            ),
            "models/third.sql": "select id, name from {{ ref('customers') }}",
        },
    ),
    harmless(
        "a version drops a column of its contract",
        "contract",
        {
            "models/accounts.yml": ("- {v: 1}", "- {v: 1, columns: [{include: [id]}]}"),
            "models/accounts_v1.sql": ("id, name", "id"),
            "models/report.sql": ("accounts.name, ", ""),
        },
        demanded_code=1,
        says="the column name was removed. Exposures that depend on it: board (Finance)",
    ),
]

MACROS_AND_FUNCTIONS = [
    breaking("a macro", "", {"macros/cents.sql": ("* 100", "* nope")}),
    breaking("a macro that is called only at run time", "", {"macros/sign.sql": ("%}1", "%}-1")}),
    harmless("a macro that nothing calls", "", {"macros/unused.sql": ("%}1", "%}{{ nope() }}")}, says=NOTHING),
    breaking("a macro of the project's hook", "", {"macros/note_run.sql": ("values (1)", "values (1, 2)")}),
    breaking(
        "a macro overrides one of dbt's",
        "",
        {"macros/own.sql": "{% macro get_where_subquery(relation) %}nope{% endmacro %}"},
    ),
    breaking("a package's macro", "", {"kit/macros/plus_one.sql": ("+ 1", "- 999")}),
    breaking("a package's model", "", {"kit/models/days.sql": ("select", "select nope,")}),
    breaking("a function's body", "", {"functions/twice.sql": ("2", "-2")}, only_on="postgres"),
    breaking(
        "a function's result",
        "returns",
        {"functions/twice.yml": ("s: {data_type: integer", "s: {data_type: bigint")},
        only_on="postgres",
    ),
    breaking(
        "a function's argument is renamed",
        "arguments",
        {"functions/twice.yml": ("name: x", "name: z"), "functions/twice.sql": ("x", "z")},
        only_on="postgres",
    ),
    harmless(
        "a function's volatility",
        "volatility",
        {"functions/twice.yml": ("deterministic", "stable")},
        only_on="postgres",
    ),
]

PROJECT = [
    breaking("a var of the project", "vars", {"dbt_project.yml": ("least: 15", "least: nope")}),
    breaking("a var of the tasks", "", {}, vars={"least": "nope"}),
    breaking("a variable whose name is computed", "", {}, env={"SHOP_KEY": "nope"}),
    breaking(
        "a hook at the start", "on_run_start", {"dbt_project.yml": ("on-run-start: [", "on-run-start: [select nope, ")}
    ),
    breaking("a hook at the end", "on_run_end", {"dbt_project.yml": ('note_run() }}"', 'note_run() }}", select nope')}),
    breaking(
        "a folder's config",
        "models",
        {"dbt_project.yml": ("+materialized: view", "+materialized: view, report: {+post-hook: select nope}")},
    ),
    harmless("the query comment", "query_comment", in_project("query-comment: {comment: run by dbt, append: true}")),
    breaking(
        "dispatch prefers the project's macro",
        "dispatch",
        in_project("dispatch: [{macro_namespace: kit, search_order: [shop, kit]}]")
        | {"macros/own.sql": "{% macro default__plus_one(column) %}-1{% endmacro %}"},
    ),
    breaking(
        "a test's warning becomes an error",
        "flags",
        in_project("flags: {warn_error_options: {error: [LogTestResult]}}") | of_totals_test("severity: warn"),
    ),
    breaking("another dbt is required", "require_dbt_version", in_project("require-dbt-version: '<1.0.0'")),
    breaking("a folder is no longer read", "seed_paths", in_project("seed-paths: [data]")),
    breaking("a file is ignored", "", {".dbtignore": "macros/sign.sql"}),
    breaking("an exposure names no model", "depends_on", {"models/uses.yml": ("ref('report')", "ref('nope')")}),
    harmless(
        "an exposure, a metric and an analysis",
        "owner url maturity label",
        {
            "models/uses.yml": (
                "{name: Finance}",
                "{name: Sales}, url: 'https://example.com', maturity: high, label: Board",
            ),
            "analyses/look.sql": ("*", "nope"),
        },
        says=NOTHING,
    ),
    breaking("a metric names no measure", "type_params", {"models/uses.yml": ("measure: amount", "measure: nope")}),
]

# Plain dbt carries these out on its copy. A review must refuse them.
OUTSIDE = [
    harmless(name, keys, files, demanded_code=4, says="outside the review")
    for name, keys, files in [
        (
            "a hook empties a source",
            "post_hook",
            of_customers("post_hook: \"delete from {{ source('raw', 'queue') }}\""),
        ),
        (
            "a model's query empties a live table",
            "",
            {
                "models/report.sql": (
                    "select ",
                    "{% if execute %}{% do run_query('delete from ' ~ ref('rates')) %}{% endif %} select ",
                )
            },
        ),
        (
            "a snapshot has a fixed schema",
            "target_schema",
            of_history("check_cols: [amount], target_schema: analytics"),
        ),
    ]
]

EDITS = [
    *MODELS,
    *INCREMENTAL,
    *SEEDS_AND_SNAPSHOTS,
    *SOURCES_AND_TESTS,
    *CONTRACTS,
    *MACROS_AND_FUNCTIONS,
    *PROJECT,
    *OUTSIDE,
]
