# The tools are those of `make install`, so their versions are pinned in one place.
repos:
  - repo: local
    hooks:
      - id: format
        name: format
        entry: make format
        language: system
        pass_filenames: false
        types_or: [python, javascript, css, markdown]
      - id: lint
        name: lint
        entry: make lint
        language: system
        pass_filenames: false
        types_or: [python, javascript, css, toml]
