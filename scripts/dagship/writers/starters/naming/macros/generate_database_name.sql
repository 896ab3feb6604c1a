{# Only production honours a model's own database. Everything else stays in its target's. #}
{% macro generate_database_name(custom_database_name, node) -%}
  {%- set in_production = target.name == 'prod' and env_var('DAGSHIP_REVIEW', '') == '' -%}
  {{ custom_database_name | trim if custom_database_name and in_production else target.database }}
{%- endmacro %}
