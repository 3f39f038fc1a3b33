---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_remove
  description: Remove what the other roles of kiso-htcondor wrote
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
