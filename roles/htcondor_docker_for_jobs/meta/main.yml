---
galaxy_info:
  author: kiso-htcondor
  namespace: kiso_htcondor
  role_name: htcondor_docker_for_jobs
  description: Let jobs call Docker themselves, or take that right away
  license: Apache-2.0
  min_ansible_version: "2.16"
dependencies: []
