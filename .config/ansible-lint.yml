---
profile: production
offline: true
exclude_paths:
  - .venv*/
  - examples/
  - kiso_htcondor/layouts/
  - tests/
