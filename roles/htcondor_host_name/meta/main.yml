---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_host_name
  description: Make the node's own host name resolve without DNS
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
