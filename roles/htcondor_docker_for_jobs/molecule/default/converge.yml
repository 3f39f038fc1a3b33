---
- name: Let jobs call Docker
  hosts: all
  roles:
    - role: htcondor_docker_for_jobs
      htcondor_docker_for_jobs_allowed: true
      htcondor_docker_for_jobs_users: [newcomer, veteran]
