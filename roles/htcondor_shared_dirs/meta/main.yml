---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_shared_dirs
  description: Make, export and mount the folders that jobs share
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
