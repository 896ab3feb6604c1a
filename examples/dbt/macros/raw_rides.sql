{# Airbyte fills the source in the warehouse. On DuckDB a seed takes its place. #}
{% macro raw_rides() %}
  {{ return(ref('sample_rides') if target.type == 'duckdb' else source('hire', 'rides')) }}
{% endmacro %}
