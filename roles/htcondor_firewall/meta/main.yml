---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_firewall
  description: Open TCP ports in whichever firewall filters
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
