# Install these with `make hooks`. They use the project's own environment, so they always agree with `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^scripts/
        pass_filenames: false
      - id: imports
        name: imports run downward
        entry: .venv/bin/lint-imports
        language: system
        files: ^scripts/
        pass_filenames: false
