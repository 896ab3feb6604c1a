"""Credentials planted wherever one can be typed or exported reach no artifact, image, bucket, log or comment."""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from dagship.delivery.images import context
from dagship.engines.dbt import profile, runtime, variables
from dagship.project import Project
from tests.rig import containers
from tests.rig.leaks import Planter, files_under
from tests.rig.postgres import PASSWORD as POSTGRES_PASSWORD
from tests.rig.samples import IN_PODS, PLAIN_DBT, airbyte_files
from tests.rig.server import Reply, Server

pytestmark = pytest.mark.usefixtures("dbt")
# Each credential field of each adapter's Credentials class. @name@ is where one is planted.
PROFILES = {
    "bigquery": """
        method: oauth-secrets
        project: shop
        dataset: shop
        token: '@token@'
        refresh_token: '@refresh@'
        client_id: 1234-abc.apps.googleusercontent.com
        client_secret: '@client@'
        token_uri: https://oauth2.googleapis.com/token
        token_endpoint:
          type: entra
          request_url: https://login.example/token
          request_data: 'grant_type=client_credentials&client_secret=@request@'
        keyfile_json:
          type: service_account
          project_id: shop
          client_email: ci@shop.iam.gserviceaccount.com
          private_key: '-----BEGIN PRIVATE KEY----- @key@'
        """,
    "snowflake": """
        account: xy12345.eu-west-1
        user: ann
        database: shop
        schema: shop
        authenticator: username_password_mfa
        password: '@password@'
        private_key: '@key@'
        private_key_path: /keys/rsa_key.p8
        private_key_passphrase: '@phrase@'
        token: '@token@'
        oauth_client_id: shop
        oauth_client_secret: '@client@'
        proxy_host: 'http://ann:@proxy@@proxy.example'
        """,
    "postgres": """
        host: db.example
        port: 5432
        user: ann
        pass: '@password@'
        dbname: shop
        schema: shop
        sslkey: /keys/client.key
        """,
    "databricks": """
        host: dbc-a1b2345c-d6e7.cloud.databricks.com
        http_path: /sql/1.0/warehouses/a1b2c3d4e5f6a7b8
        schema: shop
        auth_type: oauth
        token: '@token@'
        client_secret: '@client@'
        azure_client_secret: '@azure@'
        session_properties:
          fs.azure.account.key.shop.dfs.core.windows.net: '@storage@'
        connection_parameters:
          access_token: '@access@'
          http_headers:
            X-Gateway: '@header@'
        """,
    "duckdb": """
        path: 'md:shop?motherduck_token=@path@'
        motherduck_token: '@token@'
        use_credential_provider: aws
        settings:
          memory_limit: 4GB
          s3_region: eu-west-1
          s3_secret_access_key: '@s3@'
          s3_session_token: '@session@'
          azure_storage_connection_string: 'AccountName=shop;AccountKey=@account@'
        secrets:
          - type: s3
            name: lake
            region: eu-west-1
            scope: s3://lake
            secret: '@secret@'
          - type: azure
            connection_string: '@connection@'
          - type: http
            something_new: '@unknown@'
        attach:
          - path: 'dbname=shop password=@attached@ host=db'
            type: postgres
            secret: lake
          - path: 'postgresql://ann:@url@@db/shop'
          - path: locked.duckdb
            options:
              encryption_key: '@encryption@'
        filesystems:
          - fs: s3
            key: '@key@'
            client_kwargs: {endpoint_url: 'http://lake.example'}
        plugins:
          - module: sqlalchemy
            config:
              connection_url: 'mysql://ann:@plugin@@db/shop'
        """,
}
POD = (
    "pod_template_dict:\n  spec:\n    containers:\n      - env:\n          - name: DB_PASSWORD\n            value: @x@"
)
TASK = "operator: airflow.operators.bash.BashOperator\nbash_command: "
COPIES_CONFIG = {"Dockerfile": "FROM scratch\nCOPY config /config"}
LOOKER_OFF = {"config/base/bi.yml": "is_bi_enabled: no"}
NO_DBT = dict.fromkeys([*PLAIN_DBT, "config/base/dbt.yml"])
DATAFORM = NO_DBT | {
    "workflow_settings.yaml": "dataformCoreVersion: 3.0.0\ndefaultProject: shop\ndefaultDataset: shop",
    "definitions/a.sqlx": "select 1",
}
NO_ENGINE = NO_DBT | {"Dockerfile": "FROM scratch", "dags/sales/first.yml": TASK + "date"}
# What would have to be shipped, by the command that would write it first.
SHIPPED = [
    ("dags", {"config/base/k8s.yml": "envs: {DB_PASSWORD: @x@}"}),
    ("dags", {"config/dev/k8s.yml": "env_vars:\n  PWD: '{@x@'"}),
    ("dags", {"config/dev/k8s.yml": POD}),
    (
        "dags",
        {
            "config/dev/execution_env.yml": "type: bash",
            "config/dev/bash.yml": "envs:\n  WAREHOUSE: host=db password=@x@",
        },
    ),
    ("dags", {"config/dev/cosmos.yml": "operator_args:\n  envs: {SNOWFLAKE_PRIVATE_KEY: @x@}"}),
    ("dags", {"config/dev/cosmos.yml": "operator_args:\n  vars: {api_token: @x@}"}),
    ("dags", {"config/dev/datahub.yml": "datahub_env_vars: {DATAHUB_GMS_TOKEN: @x@}"}),
    ("dags", {"config/dev/datahub.yml": "sink:\n  config:\n    server: https://ann:@x@@hub.example"}),
    ("dags", {"config/dev/airflow.yml": "dag:\n  params: {api_key: @x@}"}),
    ("image", {"config/base/dbt.yml": "target: dev\nvars: {api_token: @x@}"}),
    ("image", {"config/base/dbt.yml": "target: dev\npython_packages: ['git+https://ann:@x@@git.example/a']"}),
    ("image", {"config/dev/execution_env.yml": "image:\n  build_args: {NPM_TOKEN: @x@}"}),
    ("image", {"config/dev/execution_env.yml": "image:\n  build_args: {INDEX: 'https://ann:@x@@index.example'}"}),
    ("image", {"config/dev/execution_env.yml": "image: {include: [load.sh]}", "load.sh": "PGPASSWORD=@x@ psql"}),
    ("compile", {"dbt_project.yml": "name: shop\nprofile: shop\nvars:\n  shop: {api_token: @x@}"}),
    ("compile", {"dbt_project.yml": "name: shop\nprofile: shop\non-run-start: set s3_secret_access_key='@x@'"}),
    ("compile", {"models/a.sql": "select\n'{{ env_var('API_TOKEN', '@x@') }}' as id"}),
    ("image", {"Dockerfile": "FROM scratch\nENV DB_PASSWORD=@x@"}),
    ("image", COPIES_CONFIG | {"packages.yml": "packages:\n  - git: https://ann:@x@@git.example/a.git"}),
    ("image", COPIES_CONFIG | {"config/base/publish.yml": "repository: https://ann:@x@@git.example/a.git"}),
    ("image", COPIES_CONFIG | LOOKER_OFF | {"config/dev/looker.yml": "looker_webhook_secret: @x@"}),
    ("image", COPIES_CONFIG | {"config/dev/datahub.yml": "sink:\n  config: {token: @x@}"}),
    (
        "image",
        COPIES_CONFIG
        | {
            "config/base/ingestion.yml": "enable: no",
            "config/base/airbyte.yml": "airbyte_url: https://ann:@x@@airbyte.example",
        },
    ),
    ("image", COPIES_CONFIG | {"config/base/x-snowflake.yml": "password: @x@"}),
    ("image", {"Dockerfile": "FROM scratch\nCOPY .dbt/ /root/.dbt/", ".dbt/profiles.yml": "a: {password: @x@}"}),
    ("dags", NO_ENGINE | {"dags/sales/load.yml": TASK + "load --password @x@"}),
    ("dags", NO_ENGINE | {"dags/sales/load.yml": TASK + "load\nenv: {API_TOKEN: @x@}"}),
    ("dags", NO_ENGINE | {"dags/METADATA.yml": "default_args:\n  env: {API_TOKEN: @x@}"}),
    ("dags", NO_ENGINE | {"dags/own.py": "import os\nconnect(password='@x@')"}),
    ("dags", NO_ENGINE | {"jobs/a/job.yml": "", "jobs/a/load.yml": TASK + "PGPASSWORD=@x@ psql"}),
    ("compile", DATAFORM | {"config/dev/dataform.yml": "vars: {apiToken: @x@}"}),
    ("compile", DATAFORM | {"workflow_settings.yaml": "dataformCoreVersion: 3.0.0\nvars:\n  apiToken: @x@"}),
]
IN_DEV = PLAIN_DBT | IN_PODS | {"config/base/dbt.yml": "target: dev", "config/dev/airflow.yml": ""}
OWN_DOCKERFILE = {"Dockerfile": "FROM scratch\nCOPY . /dbt/"}
ARGUMENTS = {"image": ("--builder", "kaniko", "--no-push"), "dags": ("--mode", "all")}


@pytest.fixture
def plant():
    return Planter(os.environ.get("DAGSHIP_TEST_SEED", 0))


def filled(text, fill):
    return re.sub(r"@(\w+)@", lambda match: fill(match[1]), text)


def run(project, command, env="dev", code=0):
    return project.run(command, "--env", env, *ARGUMENTS.get(command, ()), code=code).text


def with_profile(project, adapter, text, where):
    """Returns the file that holds the connection."""
    project.write(IN_DEV | {"config/base/dbt.yml": f"target_type: {adapter}", f"config/base/{adapter}.yml": text})
    if where == "config":
        return f"config/base/{adapter}.yml"
    fields = (project / f"config/base/{adapter}.yml").read_text().rstrip().replace("\n", "\n      ")
    own = f"shop:\n  outputs:\n    dev:\n      type: {adapter}\n      {fields}"
    project.write({f"config/base/{adapter}.yml": None, "config/base/dbt.yml": "target: dev", "profiles.yml": own})
    return "profiles.yml"


def opened_profile(project, env):
    opened = Project.open(project.root, env)
    return opened.settings, profile.read(opened.settings, opened.engine.project)


@pytest.mark.parametrize("where", ["config", "own file"])
@pytest.mark.parametrize("adapter", PROFILES)
def test_each_typed_out_field_of_a_profile_is_refused_at_its_line_and_no_other(project, plant, adapter, where):
    name = with_profile(project, adapter, filled(PROFILES[adapter], plant), where)
    lines = enumerate((project / name).read_text().splitlines(), 1)
    planted = [str(number) for number, line in lines if plant.found_in({name: line})]
    logs = {command: run(project, command, code=4) for command in ("validate", "dags", "image")}
    assert all(re.findall(rf"^{name}:(\d+): ", log, re.MULTILINE) == planted for log in logs.values()), logs
    assert plant.found_in(logs | {"config": run(project, "config")} | files_under(project / "build")) == []


@pytest.mark.parametrize("is_exported", [False, True], ids=["typed on a laptop", "exported"])
@pytest.mark.parametrize("adapter", PROFILES)
def test_only_a_dbt_that_connects_gets_a_profiles_credentials(project, plant, monkeypatch, adapter, is_exported):
    def export(label):
        name = f"INNOCENT_{len(plant.cores)}"
        monkeypatch.setenv(name, plant(label))
        return f'{{{{ env_var("{name}") }}}}'

    with_profile(project, adapter, filled(PROFILES[adapter], export if is_exported else plant), "config")
    settings, read = opened_profile(project, "dev" if is_exported else "local")
    assert read.exposed(settings) == []
    parsed = {
        "profile": read.text(),
        "parse": str(variables.for_parsing(settings, read, [])),
        "image": str(variables.for_image(settings, read, {})),
    }
    assert plant.found_in(parsed) == []
    live = variables.for_running(settings, read, [])
    (fields,) = yaml.safe_load(read.text())["shop"]["outputs"].values()
    expected = {"type": adapter} | yaml.safe_load(filled(PROFILES[adapter], plant))
    assert profile.jinja.resolve(fields, {}, None, live) == expected


@pytest.mark.parametrize(
    ("command", "content"), SHIPPED, ids=lambda each: (isinstance(each, str) and each) or list(each)[-1]
)
def test_a_typed_out_credential_that_would_be_shipped_is_refused_at_its_line(
    project, plant, monkeypatch, command, content
):
    monkeypatch.setenv("GITLAB_CI", "true")
    ((name, text),) = [(name, text) for name, text in content.items() if text and "@x@" in text]
    line = text[: text.index("@x@")].count("\n") + 1
    project.write({name: filled(text, plant) for name, text in (IN_DEV | content).items() if text is not None})
    logs = {each: run(project, each, code=4) for each in ("validate", command)}
    assert all(f"{name}:{line}: " in log and "is typed out" in log for log in logs.values()), logs
    assert plant.found_in(logs | {"config": run(project, "config")} | files_under(project / "build")) == []


def test_a_comment_vouches_for_its_line_alone(project):
    task = TASK + "load\nenv:\n  GAME_TOKEN: gold-coin  # dagship: not a secret\n"
    run(project.write({"dags/sales/load.yml": task}), "dags", "local")
    assert "gold-coin" in (project / "build/local/dags/sales.py").read_text()
    assert "load.yml:5: " in run(project.write({"dags/sales/load.yml": task + "  API_TOKEN: abc"}), "dags", "local", 4)


def test_a_laptop_runs_with_typed_out_credentials_and_writes_none_to_build(project, plant, postgres):
    (Path.home() / ".dagship.yml").write_text(f"vars: {{api_token: {plant('global var')}}}")
    plant.cores["password"] = POSTGRES_PASSWORD
    model = (
        "{{ config(materialized='table', meta={'a': var('api_token')}) }} select '{{ var('api_token') }}'::text as id"
    )
    project.write(PLAIN_DBT | postgres.config() | {"models/a.sql": model})
    (path,) = project.root.glob("config/*/postgres.yml")
    path.write_text(path.read_text().replace("'WAREHOUSE_LOGIN'", f"'NOT_SET', '{POSTGRES_PASSWORD}'"))
    assert POSTGRES_PASSWORD in path.read_text()
    logs = {"run": run(project, "run", "local"), "refusal": run(project, "dags", "local", 4)}
    assert ".dagship.yml:1: " in logs["refusal"]
    assert postgres.sql("select id from analytics.a") == [plant("global var")]
    folder = Path(runtime.worker_profile_dir(*opened_profile(project, "local")))
    assert POSTGRES_PASSWORD in (folder / "profiles.yml").read_text()
    assert plant.found_in(logs | files_under(project / "build")) == []


def test_duckdb_gets_a_typed_out_secret_exactly_as_it_was_typed(project, plant):
    typed = plant("any", around="{$\\")
    fields = f"path: shop.duckdb\nsettings: {{http_proxy_password: '{typed}'}}"
    with_profile(project, "duckdb", fields, "config")
    check = f"select 1 where md5(current_setting('http_proxy_password')) != '{hashlib.md5(typed.encode()).hexdigest()}'"
    log = run(project.write({"tests/same.sql": check}), "run", "local")
    assert "PASS same" in log and plant.found_in({"log": log} | files_under(project / "build")) == []


def test_a_password_in_the_address_of_a_service_is_in_no_record_or_error(project, plant, airbyte, gcs):
    def files_for(url):
        return airbyte_files(url.replace("://", f"://ann:{plant('any')}@"))

    # As behind a proxy that checks the password.
    airbyte.needs_auth = False
    project.write(files_for(airbyte.url) | {"config/dev/airflow.yml": "dags_path: gs://composer/dags/dev"})
    logs = {command: run(project, command) for command in ("config", "plan", "deploy", "status")}
    with Server(lambda request: Reply(403)) as closed:
        logs["error"] = run(project.write(files_for(closed.url)), "connections", code=3)
    assert plant.found_in(logs | files_under(project / "build") | gcs.files()) == []


@pytest.mark.parametrize("is_checkout", [False, True], ids=["no checkout", "checkout"])
def test_an_own_dockerfile_gets_no_login_file_and_nothing_that_a_tool_is_told_to_leave_out(project, plant, is_checkout):
    lists = [
        ".gitignore",
        ".dockerignore",
        "Dockerfile.dockerignore",
        ".containerignore",
        ".dbtignore",
        ".gcloudignore",
    ]
    hidden = {f"notes/{number}.txt": plant(name) for number, name in enumerate(lists)}
    hidden |= {name: f"notes/{number}.txt" for number, name in enumerate(lists)}
    hidden[".dockerignore"] += "\nbuild"
    hidden |= {
        "notes/deep/.gitignore": "/mine.txt",
        "notes/deep/mine.txt": plant("nested"),
        ".dbt/profiles.yml": f"other: {{outputs: {{dev: {{password: {plant('.dbt')}}}}}}}",
        "ops/ci/profiles.yml": f"other: {{outputs: {{dev: {{token: {plant('any folder')}}}}}}}",
        "docker-compose.yml": f"POSTGRES_PASSWORD: {plant('compose')}",
        ".databrickscfg": plant("databricks"),
        "notes/kept.txt": "kept",
    }
    project.write(IN_DEV | OWN_DOCKERFILE | hidden)
    if is_checkout:
        project.commit()
    assert plant.found_in({"log": run(project, "image")} | files_under(project / "build")) == []
    opened = Project.open(project.root, "dev")
    names = context.assemble(opened.settings, opened.engine).files.keys()
    assert {"notes/kept.txt", "build/profiles/env_execution/profiles.yml"} <= names and ".dockerignore" not in names


def test_our_dockerfile_gets_no_ignored_file_and_keeps_an_included_files_mode(project, plant):
    project.write(
        IN_DEV
        | {
            "config/dev/execution_env.yml": "image: {include: [bin/]}",
            ".dbtignore": "models/draft.sql",
            ".gitignore": "notes.md",
            ".dockerignore": "bin/mine.sh\n.*",
            "models/draft.sql": plant(".dbtignore"),
            "models/notes.md": plant(".gitignore"),
            "bin/mine.sh": plant(".dockerignore"),
            "bin/load.sh": "date",
        }
    )
    (project / "bin/load.sh").chmod(0o755)
    assert plant.found_in({"log": run(project, "image")} | files_under(project / "build")) == []
    opened = Project.open(project.root, "dev")
    content = context.assemble(opened.settings, opened.engine)
    content.write(project / "build/copy")
    assert content.executable == {"project/bin/load.sh"} and os.access(
        project / "build/copy/project/bin/load.sh", os.X_OK
    )
    refusal = run(project.write({".gitignore": "b.sql"}), "image", code=4)
    assert "models/b.sql: .gitignore leaves this file out, but the image needs it" in refusal


def test_an_ignored_file_among_the_dags_is_not_shipped(project, plant):
    project.write({"dags/sales/a.yml": TASK + "date", "dags/mine.py": f"# {plant('any')}", ".gitignore": "mine.py"})
    assert "mine.py" in run(project, "dags", "local")
    assert plant.found_in(files_under(project / "build")) == []


@pytest.mark.parametrize("runs_on", ["k8s", pytest.param("bash", marks=pytest.mark.full)])
def test_exported_credentials_reach_no_artifact_image_bucket_log_or_comment(
    project, plant, registry, buildah, gcs, airbyte, postgres, monkeypatch, runs_on
):
    exported = {
        "API_TOKEN": plant("quoted", around='a"\\b'),
        "MYSQL_PWD": plant("pwd"),
        "DATABRICKS_TOKEN": plant("databricks"),
        "SNOWFLAKE_PRIVATE_KEY": f"-----BEGIN PRIVATE KEY-----\n{plant('snowflake')}\n-----END PRIVATE KEY-----",
        "KEYFILE_JSON": json.dumps({"type": "authorized_user", "refresh_token": plant("bigquery")}),
        "WAREHOUSE": f"host=db password={plant('connection string')}",
        "LAKE": f"md:shop?motherduck_token={plant('duckdb')}",
        "FROM_KUBERNETES": plant("kubernetes"),
    }
    unread = {name: plant(name) for name in ("INNOCENT", "DBT_ENV_CUSTOM_ENV_X", "DBT_ENV_SECRET_Y")}
    if runs_on == "bash":
        # A parse for the worker sees the machine's variables, and nothing marks this one as secret.
        del unread["INNOCENT"]
    for name, value in (exported | unread).items():
        monkeypatch.setenv(name, value)
    names = [*exported, "PACKED_TOKEN"]
    reads = " ~ ' ' ~ ".join(f"env_var('{name}', '')" for name in names)
    hook = "{{ log(" + reads + ", true) }}"
    supplied = "secrets: [{deploy_type: env, deploy_target: FROM_KUBERNETES, secret: s, key: k}]"
    project.write(
        IN_DEV
        | OWN_DOCKERFILE
        | postgres.config()
        | airbyte_files(airbyte.url)
        | LOOKER_OFF
        | {
            "config/base/execution_env.yml": f"type: {runs_on}\nimage: {{repository: {registry.host}/shop}}",
            "config/dev/airflow.yml": "dags_path: gs://composer/dags/dev",
            "config/dev/k8s.yml": supplied,
            "config/dev/dbt.yml": "project_dir_path: /dbt\nprofile_dir_path: /root/.dbt",
            "config/dev/looker.yml": f"looker_webhook_secret: {plant('used in memory only')}",
            "models/a.sql": "{{ config(meta={'a': "
            + reads
            + ", 'b': env_var('INNOCENT', '')}) }}"
            + hook
            + "select 1 as id",
            # PostgreSQL quotes the value in its error, and also a part of the statement's line.
            "tests/fails.sql": "select '{{ " + reads + " }}'::int from {{ ref('a') }}",
        }
    ).commit()
    commands = [
        (0, "config"),
        (0, "validate"),
        (0, "image", "--builder", "buildah"),
        (0, "image", "--builder", "kaniko", "--no-push"),
        (0, "dags", "--mode", "all"),
        (1, "test", "--review", "1"),
        (0, "plan"),
        (0, "report"),
        (0, "deploy"),
        (0, "status"),
    ]
    outputs = {}
    for code, *command in commands:
        monkeypatch.delenv("PACKED_TOKEN", raising=False)
        monkeypatch.setenv("DAGSHIP_VARIABLES", f"PACKED_TOKEN={plant('packed')}")
        outputs[" ".join(command)] = project.run(*command, "--env", "dev", code=code).text
    outputs |= files_under(project / "build") | gcs.files()
    outputs |= {layer: registry.blob("shop", layer) for layer in registry.layers("shop", min(registry.tags("shop")))}
    for name in ("run_results.json", "test.junit.xml", "comment.md"):
        assert b"*****" in outputs[f"dev/reports/{name}"]
    logins = [POSTGRES_PASSWORD, containers.PASSWORD, airbyte.client_secret, *airbyte.tokens]
    plant.cores |= {login: login for login in logins}
    assert plant.found_in(outputs) == []
