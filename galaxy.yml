---
namespace: kiso_htcondor
name: pool
version: 0.1.0
description: Install, configure and run an HTCondor pool
readme: README.md
authors: [The kiso-htcondor authors]
license: [Apache-2.0]
tags: [infrastructure, linux, htcondor]
build_ignore:
  - .*
  - "*.egg-info"
  - "*.key"
  - "*.token"
  - Vagrantfile
  - benchmarks
  - build
  - dist
  - docs
  - examples
  - kiso_htcondor
  - output
  - pyproject.toml
  - roles/*/molecule
  - roles/_common/library
  - roles/_common/module_utils
  - schemas
  - scripts
  - tests
