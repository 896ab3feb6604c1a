"""A small dbt project with every type of node, and the rows that it reads."""

import textwrap
from datetime import date

LAST_YEAR = date.today().year - 1

RAW = f"""
    create schema raw;
    create sequence raw.numbers;
    create table raw.queue (id int default nextval('raw.numbers'), note text);
    insert into raw.queue (note) values ('waiting');
    create table raw.customers (id int, name text, updated_at timestamp);
    insert into raw.customers values (1, 'Ann', '{LAST_YEAR}-01-02'), (2, 'Bo', '{LAST_YEAR}-01-02');
    create table raw.orders (id int, customer_id int, amount int, ordered_at timestamp);
    insert into raw.orders values (1, 1, 10, '{LAST_YEAR}-02-01'), (2, 1, 20, '{LAST_YEAR}-03-01'), (3, 2, 30, '{LAST_YEAR}-04-01');
    create table raw.old_orders as select id, customer_id from raw.orders;
"""
# These arrive after the live release has run, so its tables are a little behind their sources, as real ones are.
LATE_ROWS = f"""
    insert into raw.customers values (3, 'Cy', '{LAST_YEAR}-05-01');
    update raw.customers set name = 'Bob', updated_at = '{LAST_YEAR}-05-01' where id = 2;
    insert into raw.orders values (4, 3, 40, '{LAST_YEAR}-05-01');
"""

_FILES = {
    "dbt_project.yml": """
        name: shop
        profile: shop
        vars: {least: 15}
        on-run-start: ["create schema if not exists {{ target.schema }}"]
        on-run-end: ["{{ note_run() }}"]
        models:
          shop: {+materialized: view}
        """,
    "packages.yml": "packages: [{local: kit}]",
    "kit/dbt_project.yml": "name: kit",
    "kit/macros/plus_one.sql": """
        {% macro plus_one(column) %}{{ adapter.dispatch('plus_one', 'kit')(column) }}{% endmacro %}
        {% macro default__plus_one(column) %}({{ column }} + 1){% endmacro %}
        """,
    "kit/models/days.sql": f"select date '{LAST_YEAR}-01-01' as date_day",
    "kit/models/days.yml": """
        models:
          - name: days
            time_spine: {standard_granularity_column: date_day}
            columns: [{name: date_day, granularity: day}]
        """,
    "macros/cents.sql": "{% macro cents(column) %}{{ column }} * 100{% endmacro %}",
    "macros/sign.sql": "{% macro sign() %}1{% endmacro %}",
    "macros/unused.sql": "{% macro unused() %}1{% endmacro %}",
    "macros/note_run.sql": """
        {% macro note_run() %}
          create table if not exists {{ target.schema }}.runs (id int); insert into {{ target.schema }}.runs values (1)
        {% endmacro %}
        """,
    "models/sources.yml": """
        sources:
          - name: raw
            schema: raw
            tables:
              - name: orders
                config: {event_time: ordered_at}
              - name: customers
                columns: [{name: id}]
              - name: queue
        """,
    "models/orders.sql": """
        select id, customer_id, {{ cents('amount') }} as amount, ordered_at from {{ source('raw', 'orders') }}
        """,
    "models/orders.yml": """
        models:
          - name: orders
            description: "{{ doc('orders') }}"
            config: {materialized: view}
            columns:
              - name: customer_id
                data_tests: [relationships: {arguments: {to: ref('customers'), field: id}}]
        """,
    "models/docs.md": "{% docs orders %}One row for each order.{% enddocs %}",
    "models/customers.sql": "select id, name from {{ source('raw', 'customers') }}",
    "models/customers.yml": """
        models:
          - name: customers
            config: {materialized: table, persist_docs: {relation: true, columns: true}}
            columns: [{name: id, description: The key}]
        """,
    "models/large_orders.sql": """
        {{ config(materialized='ephemeral') }}
        select id, amount from {{ source('raw', 'orders') }} where amount > {{ var('least') }}
        """,
    "models/totals.sql": """
        {% set factor = model.config.get('meta', {}).get('factor', 1) %}
        select
          {{ kit.plus_one('sum(amount)') }} * {{ factor }} * {% if execute %}{{ sign() }}{% else %}1{% endif %} as total,
          max({{ env_var('SHOP_' ~ 'KEY', 'id') }}) as latest
        from {{ ref('large_orders') }}
        """,
    "models/totals.yml": """
        models:
          - name: totals
            config: {materialized: table, meta: {factor: 1}}
            columns:
              - name: total
                data_tests:
                  - at_least: {arguments: {least: 0}, config: {severity: error}}
        """,
    "models/appended.sql": """
        {{ config(materialized='incremental', incremental_strategy='append') }}
        select id, amount from {{ source('raw', 'orders') }}
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% else %} where id > 0 {% endif %}
        """,
    "models/merged.sql": """
        {{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
        select id, amount from {{ source('raw', 'orders') }}
        """,
    "models/replaced.sql": """
        {{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='id') }}
        select id, name from {{ ref('customers') }}
        """,
    "models/batches.sql": f"""
        {{{{ config(
          materialized='incremental', incremental_strategy='microbatch',
          event_time='ordered_at', batch_size='year', begin='{LAST_YEAR}-01-01', lookback=1,
          unique_key='id' if target.type == 'postgres' else none
        ) }}}}
        select id, ordered_at from {{{{ source('raw', 'orders') }}}}
        """,
    "models/incremental.yml": """
        models:
          - name: appended
            columns: [{name: id, data_tests: [unique]}]
          - name: replaced
            columns: [{name: id, data_tests: [unique]}]
        unit_tests:
          - name: takes_new_orders
            model: appended
            overrides: {macros: {is_incremental: true}}
            given:
              - {input: "source('raw', 'orders')", format: csv, fixture: two_orders}
              - {input: this, rows: [{id: 1}]}
            expect: {rows: [{id: 2}]}
        """,
    "tests/fixtures/two_orders.csv": "id\n1\n2\n",
    "models/accounts_v1.sql": "select id, name from {{ ref('customers') }}",
    "models/accounts_v2.sql": "select id from {{ ref('customers') }}",
    "models/accounts.yml": """
        groups:
          - {name: finance, owner: {name: Finance}}
        models:
          - name: accounts
            latest_version: 1
            config: {materialized: table, access: public, contract: {enforced: true}}
            columns:
              - {name: id, data_type: integer, constraints: [{type: not_null}]}
              - {name: name, data_type: text}
            versions:
              - {v: 1}
              - {v: 2, columns: [{include: all, exclude: [name]}]}
        """,
    "models/report.sql": """
        select accounts.name, merged.amount, rates.rate, history.dbt_valid_to
        from {{ ref('accounts') }} as accounts
        join {{ ref('merged') }} as merged using (id)
        join {{ ref('rates') }} as rates using (id)
        join {{ ref('customer_history') }} as history using (id)
        """,
    "models/uses.yml": """
        exposures:
          - {name: board, type: dashboard, owner: {name: Finance}, depends_on: [ref('report'), ref('batches')]}
        semantic_models:
          - name: sales
            model: ref('orders')
            defaults: {agg_time_dimension: ordered_at}
            entities: [{name: sale, type: primary, expr: id}]
            dimensions: [{name: ordered_at, type: time, type_params: {time_granularity: day}}]
            measures: [{name: amount, agg: sum}]
        metrics:
          - {name: revenue, label: Revenue, type: simple, type_params: {measure: amount}}
        saved_queries:
          - {name: all_revenue, query_params: {metrics: [revenue]}}
        """,
    "seeds/rates.csv": "id,rate\n1,5\n2,7\n",
    "seeds/rates.yml": "seeds: [{name: rates, config: {enabled: true}}]",
    "snapshots/customer_history.sql": """
        {% snapshot customer_history %}
        {{ config(unique_key='id', strategy='timestamp', updated_at='updated_at') }}
        select id, name, updated_at from {{ source('raw', 'customers') }}
        {% endsnapshot %}
        """,
    "snapshots/order_history.yml": """
        snapshots:
          - name: order_history
            relation: source('raw', 'orders')
            config: {unique_key: id, strategy: check, check_cols: [amount]}
        """,
    "tests/generic/at_least.sql": """
        {% test at_least(model, column_name, least) %}
        select * from {{ model }} where {{ column_name }} < {{ least }}
        {% endtest %}
        """,
    "tests/rates_are_positive.sql": "select * from {{ ref('rates') }} where rate <= 0",
    "analyses/look.sql": "select * from {{ ref('totals') }}",
}
_ONLY_ON_POSTGRES = {
    "functions/twice.sql": "select x * 2",
    "functions/twice.yml": """
        functions:
          - name: twice
            config: {volatility: deterministic}
            arguments: [{name: x, data_type: integer}]
            returns: {data_type: integer}
        """,
    "models/rollup.sql": """
        {{ config(materialized='materialized_view', indexes=[{'columns': ['id']}]) }}
        select id, amount from {{ ref('merged') }}
        """,
    "models/doubled.sql": """
        {{ config(materialized='table') }} select {{ function('twice') }}(amount) as amount from {{ ref('rollup') }}
        """,
    "tests/doubled_is_positive.sql": "select * from {{ ref('doubled') }} where amount <= 0",
}


def files(warehouse):
    texts = _FILES | _ONLY_ON_POSTGRES if warehouse == "postgres" else _FILES
    return {name: textwrap.dedent(text).lstrip("\n") for name, text in texts.items()}
