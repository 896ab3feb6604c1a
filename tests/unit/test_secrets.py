"""What counts as a credential, and how one is masked."""

import base64
import html
import json
import shlex
import time
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import quoteattr

import pytest
import yaml

from dagship import markdown, secrets
from dagship.config import typed_secrets
from dagship.project import records
from dagship.results import Report, Result
from dagship.secrets import forms
from dagship.secrets.names import Suspicion
from dagship.system import process
from tests.rig.leaks import Planter, files_under
from tests.rig.samples import PLAIN_DBT

TYPED_OUT = r"""
password: "a{b}c"
password: "pa{{ss"
password: "{{ 'hunter2' }}"
password: $uperb
password: 123456
PWD: hunter2
PGPASSWORD: hunter2
DB_PASS_PROD: hunter2
apiKey: hunter2
api_token: x1
api_tokens: [ab-cd-12]
stripe_key: ab-cd-12
credentials: {user: ann, word: hunter2}
DBT_ENV_SECRET_HOST: inner
AIRFLOW_CONN_SHOP: anything
env: [{name: DB_PASSWORD, value: hunter2}]
password: "{{ env_var('PASSWORD', 'hunter2') }}"
password: "{{ env_var('ANY', 'hunter2') }}"
note: "{{ env_var('DB_PASSWORD', 'hunter2') }}"
note: "{{ var.value.get('api_token', 'hunter2') }}"
url: "{{ env_var('URL', 'postgres://ann:hunter2@db/shop') }}"
url: postgres://ann:hun/ter@2@db/shop
url: "https://ann:hunter2@{{ env_var('HOST') }}/x"
url: https://0123456789abcdef0123@git.example/x.git
url: https://files.example/x?sv=1&sig=aB3dE5fG7hJ9kL1mN3pQ
dsn: Driver={ODBC};UID=ann;PWD={hun;ter}
path: dbname=shop password=hunter host=db
path: md:shop?motherduck_token=hunter
bash_command: PGPASSWORD=hunter psql
bash_command: load --password hunter
bash_command: mysql -u root -phunter shop
bash_command: sqlcmd -S db -U sa -P hunter
bash_command: sshpass -p 'hunter' sftp files
bash_command: docker login -u ann -p hunter registry.example
bash_command: redis-cli -h cache -a hunter ping
bash_command: sqlplus scott/hunter@orcl
bash_command: echo 'db:5432:shop:bob:hunter' > ~/.pgpass
bash_command: curl -u ann:hunter https://x.example
bash_command: "curl -H 'Authorization: Bearer hunter2'"
headers: {Authorization: Bearer hunter}
data: '{"client_secret": "hunter"}'
sql: create secret (type s3, secret 'aB3dE5fG7hJ9kL1mN3pQ')
sql: create user ann password 'hunter2'
hook: https://hooks.slack.com/services/T000/B000/abcdefghijkl
"""
HARMLESS = r"""
unique_key: order-id
bash_command: mysql -u root -p$MYSQL_LOGIN -P 3306 shop
bash_command: mysql -u root -p shop; mkdir -pv out
bash_command: sqlcmd -S db -P "{{ conn.shop.password }}"
bash_command: sqlplus / as sysdba @scripts/load.sql
bash_command: docker run -p 8080:80 shop
sort_key: [day, id]
partition_key: "{{ ds }}"
surrogate_key: customer_id, order_id
customer_key: customer_id
address_key: address_line_1
bucket_key: raw/2024-01-01/orders.csv
surrogate_key_treat_nulls_as_empty_strings: true
token_uri: https://oauth2.googleapis.com/token
token_table: raw.tokens
max_tokens: 100
tokens: [ETH, BTC]
token_address: "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
hubspot__contact_pass_through_columns: [{name: a, alias: b, transform_sql: "cast(a as int)"}]
facebook_ads__basic_ad_passthrough_metrics: [{name: cpc}]
password_reset_events: "{{ ref('resets') }}"
password_min_length: 8
use_token: no
password: ""
password: "{{ env_var('PASSWORD') }}"
password: "{{ env_var('PASSWORD', '') }}"
password: "{{ env_var('PASSWORD', 'dummy') }}"
password: "{{ conn.shop.password }}"
api_token: "{{ var.value.api_token }}"
api_token: "{{ var.json.keys['a'] }}"
api_token: ${ shared/values.token }
api_token: $(FROM_KUBERNETES)
headers: {Authorization: "Bearer {{ var.value.token }}"}
url: "https://oauth2:{{ env_var('DBT_ENV_SECRET_GIT') }}@git.example/x.git"
url: https://host:8080/users/@ann
url: abfss://container-of-raw-data@account.dfs.core.windows.net/x
repository: ssh://git@git.example:2222/x.git
image: docker://registry.example:5000/shop:1@sha256:abab
bash_command: PGPASSWORD=$DB_PASSWORD psql --password --no-password
bash_command: load --token "${TOKEN}" --password-file /run/pw
bash_command: cd $PWD && TOKEN=$(gcloud auth print-access-token) run
sql: select 1 from a join b on a.token=b.token where password = 'expired' and token = 'usd-coin2'
GOOGLE_APPLICATION_CREDENTIALS: /var/secrets/google/key.json
secret_id: projects/shop/secrets/db/versions/1
api_key: projects/shop/secrets/db/versions/latest
secrets: [{deploy_type: env, deploy_target: DB_PASSWORD, secret: db-login, key: password}]
image_pull_secrets: [registry-login]
env: [{name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db-login, key: db-password}}}]
env_from: [{secretRef: {name: db-login}}]
volumes: [{name: a, secret: {secretName: db-login, defaultMode: 256, items: [{key: key.json, path: k}]}}]
volumes: [{projected: {sources: [{serviceAccountToken: {audience: a, path: token}}, {secret: {name: a}}]}}]
tolerations: [{key: dedicated, value: dbt}]
affinity: {topologyKey: kubernetes.io/hostname}
annotations: {vault.hashicorp.com/agent-inject-secret-db: database/creds/shop}
slack_webhook_conn_id: slack_default
"""
ENCODINGS = {
    "as it is": str,
    "JSON": json.dumps,
    "JSON twice": lambda text: json.dumps(json.dumps(text)),
    "JSON in UTF-8": lambda text: json.dumps(text, ensure_ascii=False),
    "repr": repr,
    "repr of bytes": lambda text: repr(text.encode()),
    "XML": quoteattr,
    "HTML of JSON": lambda text: html.escape(json.dumps(text)),
    "URL": quote,
    "form": quote_plus,
    "SQL": lambda text: text.replace("'", "''"),
    "BigQuery in JSON": lambda text: json.dumps(text.replace("\\", "\\\\").replace("'", "\\'")),
    "shell": shlex.quote,
    "shell in JSON": lambda text: json.dumps(shlex.quote(text)),
    "Markdown": markdown.code,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
}


@pytest.mark.parametrize("line", TYPED_OUT.strip().splitlines())
def test_a_typed_out_credential_is_found(line):
    assert typed_secrets.in_values(yaml.safe_load(line))


@pytest.mark.parametrize("line", HARMLESS.strip().splitlines())
def test_an_ordinary_value_or_a_reference_is_let_through(line):
    assert typed_secrets.in_values(yaml.safe_load(line)) == []


@pytest.mark.parametrize(
    ("code", "secret"),
    [
        ('connect(host="db", password="hunter2")', "hunter2"),
        ('os.environ.get("API_TOKEN", "hunter")', "hunter"),
        ("attach 'host=db password=hunter2' as pg", "hunter2"),
        ("[db]\npassword = hunter2\n", "hunter2"),
        ("ENV API_KEY=hunter2", "hunter2"),
        ("connect(password=password, token=get_token(), secret=args.secret2)", None),
        ('url = f"postgres://{user}:{password}@{host}"', None),
        ('url = "postgres://%s:%s@db" % login', None),
        ("Connect to postgres://user:password@host.", None),
        ('Secret(deploy_type="env", secret="airflow-secrets-2", key="password")', None),
        ("select password as password, 'x' as token where token = 'ERC20' and pass = 'y'", None),
    ],
)
def test_code_is_judged_by_its_literals(code, secret):
    assert [code[start:end] for start, end in forms.in_code(code)] == ([secret] if secret else [])


@pytest.mark.parametrize("code", ["get(url, auth=('bob', 'hunter'))", 'HTTPBasicAuth(user, "hunter")'])
def test_a_login_pair_in_python_is_found(code):
    assert [code[start:end] for start, end in forms.in_code(code)] == ["hunter"]


@pytest.mark.parametrize(
    "file",
    [
        {"dags/a/t.yml": "operator: a.B\nbash_command: load shop Hx7pQ2mv9Lk"},
        {"models/a.sql": "select\n'Hx7pQ2mv9Lk'"},
    ],
)
def test_the_value_of_an_exported_credential_is_refused_wherever_it_is_typed(project, dbt, monkeypatch, file):
    monkeypatch.setenv("DBT_ENV_SECRET_PASSWORD", "Hx7pQ2mv9Lk")
    # A password that is an ordinary word says nothing about the files that hold the word.
    monkeypatch.setenv("PGPASSWORD", "postgres")
    project.write(PLAIN_DBT | {"models/b.sql": "select 'postgres'"}).run("validate")
    ran = project.write(file).run("validate", code=4)
    assert f"{next(iter(file))}:2: " in ran.err and "Hx7pQ2mv9Lk" not in ran.text


def test_a_variable_is_secret_by_its_name_or_by_what_it_holds():
    assert all(map(secrets.is_secret, ["MYSQL_PWD", "PGPASSWORD", "motherduck_token", "AIRFLOW_CONN_X", "STRIPE_KEY"]))
    assert not any(map(secrets.is_secret, ["PWD", "OLDPWD", "PATH", "SORT_KEY", "TOKEN_URI"]))
    assert secrets.is_secret("WAREHOUSE", "host=db password=hunter")


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("middle", ['"', "\\", "'", "\\\"'", "<&>", "é😀", "  \t", "%+/`"])
def test_a_secret_is_masked_however_it_is_escaped(encoding, middle):
    secret = secrets.remember(f"left{middle}right")
    assert secrets.mask(f"a {ENCODINGS[encoding](secret)} z").strip("az \"'`\\b=").replace("&quot;", "") == "*****"


def test_the_password_within_a_secret_is_masked_alone_too():
    secrets.remember("postgres://ann:p%40ssw0rd@db/shop")
    secrets.remember('{"user": "ann", "client_secret": "from-json"}')
    assert secrets.mask("p@ssw0rd from-json ann") == "***** ***** ann"


def test_a_secret_that_the_database_cut_short_is_masked():
    secrets.remember("abcdefgh-ijklmnop")
    assert secrets.mask("LINE 1: ...gh-ijklmnop', 'abcdefgh-i...") == "LINE 1: ...*****', '*****..."


def test_a_password_in_a_programs_output_is_masked_by_its_form(capsys):
    process.follow(["Cloning https://ann:hunter@git.example/a.git\n"], quiet=False, keep_all=False)
    assert capsys.readouterr().out == "Cloning https://ann:*****@git.example/a.git\n"


@pytest.mark.parametrize(
    "text",
    ["a" * 200_000, "://a:" * 10_000, "password=" * 2_000, "{{ " * 60_000 + "token", "\\" * 20_000],
    ids=lambda text: text[:9],
)
def test_long_and_repetitive_text_is_judged_quickly(text):
    secrets.remember("\\'\\ \"\\-x")
    begun = time.process_time()
    forms.in_code(text), forms.in_value(text, Suspicion.UNLESS_PLAIN), secrets.mask(text[:2000] + "x")
    assert time.process_time() - begun < 5


def test_every_field_of_a_report_is_masked_before_it_is_cut_or_encoded(tmp_path):
    plant = Planter()
    secret = secrets.remember(plant("any") + '"<\\tail')
    result = Result(f"test_{secret}", "failed", None, "x" * 185 + secret)
    report = Report([result], {secret: f"{secret} changed"}, {secret: [secret]})
    records.write(tmp_path, "dev", "test", "failed", secret, report, [])
    written = files_under(tmp_path / "build")
    assert len(written) == 3 and plant.found_in(written) == []


@pytest.mark.parametrize(
    "text",
    [
        "envs: {A: 1, DB_PASSWORD: SECRET, A: 2}",
        "envs: {DB_PASSWORD: 'SECRET",
        "envs:\n  DB_PASSWORD: a\n  DB_PASSWORD: SECRET",
        "envs:\n  DB_PASSWORD: |\n    a\n  \tSECRET",
        "envs:\n  DB_PASSWORD: !SECRET",
        "envs:\n  DB_PASSWORD: *SECRET",
        "envs:\n  DB_PASSWORD: {SECRET",
        "envs: [DB_PASSWORD=SECRET]",
        "namspace: " + "x" * 170 + " postgres://a:SECRET-and-more@db",
        "env:\n- name: DB_PASSWORD\n  value: SECRET: x",
    ],
)
def test_an_error_in_a_broken_file_does_not_quote_its_credential(project, monkeypatch, text):
    plant = Planter()
    monkeypatch.setenv("GITLAB_CI", "true")
    ran = project.write(PLAIN_DBT | {"config/base/k8s.yml": text.replace("SECRET", plant("any"))}).run(
        "validate", code=2
    )
    assert "config/base/k8s.yml:" in ran.err
    assert plant.found_in({"log": ran.text} | files_under(project / "build")) == []
