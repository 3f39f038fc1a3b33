---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_public_interface
  description: Put a public IPv4 address on a second network card
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
