---
profile: production
offline: true
exclude_paths:
  - .venv*/
  - examples/
  - tests/
