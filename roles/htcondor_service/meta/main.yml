---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_service
  description: Start, reconfigure, drain or stop HTCondor's daemons
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
