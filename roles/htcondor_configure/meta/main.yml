---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_configure
  description: Check and write HTCondor's configuration, keys, tokens and job accounts
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
