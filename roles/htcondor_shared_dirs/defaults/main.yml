---
htcondor_shared_dirs_folders: []
htcondor_shared_dirs_exports: {}
htcondor_shared_dirs_server: ""
htcondor_shared_dirs_mounts: []
htcondor_shared_dirs_accounts: []
