---
htcondor_docker_for_jobs_allowed: false
htcondor_docker_for_jobs_users: []
