"""The configs and properties that the installed dbt has, and why some of them have no edit."""

# This runs under dbt's Python, and prints each key.
OF_DBT = """
import dataclasses
from dbt.adapters.postgres.impl import PostgresConfig
from dbt.artifacts import resources
from dbt.contracts.graph import unparsed
from dbt.contracts.project import Project

configs = "Model Seed Snapshot Test UnitTest Source Function Exposure Column"
properties = "ModelUpdate Version Column SourceDefinition SourceTableDefinition UnitTest FunctionUpdate Exposure"
kinds = [getattr(resources, name + "Config") for name in configs.split()]
kinds += [getattr(unparsed, "Unparsed" + name) for name in properties.split()]
print(*(field.name for kind in (*kinds, PostgresConfig, Project) for field in dataclasses.fields(kind)))
"""

NOT_EDITED = {
    "dbt fills it in itself": """
        _extra original_file_path package_name yaml_key project_root loaded_at_field_present unrendered_database
        unrendered_schema
        """,
    "it only holds or names other keys, which have edits": """
        name config tables model seeds snapshots sources unit_tests functions analyses exposures metrics semantic_models
        saved_queries
        """,
    "`dbt build` does not read it": """
        static_analysis loaded_at_query external time_spine granularity config_version version asset_paths clean_targets
        dbt_cloud
        """,
    "it is for Python code or another kind of function, which neither adapter runs as SQL": """
        packages runtime_version entry_point type
        """,
    "it names a folder, as seed_paths does": """
        model_paths macro_paths test_paths analysis_paths docs_paths function_paths snapshot_paths source_paths data_paths
        packages_install_path
        """,
    "dagship sets it": "profile target_path log_path",
    "it needs a second database or project": "target_database restrict_access",
}
