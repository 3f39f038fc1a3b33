---
- name: Set whether jobs may call Docker
  htcondor_docker_for_jobs:
    allowed: "{{ htcondor_docker_for_jobs_allowed }}"
    users: "{{ htcondor_docker_for_jobs_users }}"
