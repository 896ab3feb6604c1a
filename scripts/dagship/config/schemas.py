"""JSON Schemas of our YAML files, for editors, from the models that validate them."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from dagship.config import descriptions
from dagship.config.jobs import GlobalJobConfig, JobFile
from dagship.config.section import Section
from dagship.config.settings import SECTIONS
from dagship.config.yaml_dags import Metadata, TaskFile

# Each kind of file by its name, with its model and the glob patterns of its paths.
FILES: dict[str, tuple[type[Section], list[str]]] = {
    **{stem: (model, [f"config/*/{stem}.yml"]) for stem, model in SECTIONS.items()},
    "metadata": (Metadata, ["dags/**/METADATA.yml"]),
    "task": (TaskFile, ["dags/**/*.yml", "jobs/*/*.yml", "!**/METADATA.yml", "!jobs/*/job.yml"]),
    "job": (JobFile, ["jobs/*/job.yml"]),
    "global": (GlobalJobConfig, ["jobs/global.yml", "config/*/global.yml"]),
}


class _WithDescriptions(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        model = schema["cls"]
        spellings = model.spellings()
        for field, description in descriptions.of(model).items():
            # A schema lists a field under its first spelling only.
            generated["properties"][spellings[field][0]]["description"] = description
        return generated


def schema(model: type[Section]) -> Any:
    return _lenient(model.model_json_schema(schema_generator=_WithDescriptions))


def _lenient(value: Any) -> Any:
    """Any one layer may leave a key out, and an editor reads `yes` as text and `1.10` as a number."""
    if isinstance(value, list):
        return [_lenient(item) for item in value]
    if not isinstance(value, dict):
        return value
    schema = {key: _lenient(item) for key, item in value.items()}
    if isinstance(schema.get("required"), list):
        del schema["required"]
    if schema.get("type") == "boolean":
        del schema["type"]
        schema["enum"] = [True, False, "yes", "no", 0, 1]
    return schema
