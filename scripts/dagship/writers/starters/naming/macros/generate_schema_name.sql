{#
  prod         the custom schema alone, else the target's
  local        dbt_<user>_<project>, then _<custom>
  a review     the review's own schema, then _<custom>
  all others   the target's schema, then _<custom>
#}
{% macro generate_schema_name(custom_schema_name, node) -%}
  {%- set custom = (custom_schema_name or '') | trim -%}
  {%- set in_review = env_var('DAGSHIP_REVIEW', '') != '' -%}
  {%- if target.name == 'prod' and not in_review -%}
    {{ custom or target.schema }}
  {%- else -%}
    {%- set base = target.schema -%}
    {%- if target.name == 'local' and not in_review -%}
      {%- set base = 'dbt_' ~ var('username', env_var('USER', 'dev')) ~ '_' ~ '@project@' -%}
    {%- endif -%}
    {%- set name = base ~ ('_' ~ custom if custom else '') -%}
    {%- set legal = modules.re.sub('[^A-Za-z0-9_]', '_', name) -%}
    {%- set longest = {'postgres': 63, 'redshift': 127, 'bigquery': 1024}.get(target.type, 255) -%}
    {#- A hash keeps names apart that were cut or lost a character. -#}
    {{ name if legal == name and name | length <= longest else legal[:longest - 9] ~ '_' ~ local_md5(name)[:8] }}
  {%- endif -%}
{%- endmacro %}
