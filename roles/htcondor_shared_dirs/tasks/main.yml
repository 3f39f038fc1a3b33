---
- name: Share folders
  htcondor_shared_dirs:
    folders: "{{ htcondor_shared_dirs_folders }}"
    exports: "{{ htcondor_shared_dirs_exports }}"
    server: "{{ htcondor_shared_dirs_server }}"
    mounts: "{{ htcondor_shared_dirs_mounts }}"
    accounts: "{{ htcondor_shared_dirs_accounts }}"
