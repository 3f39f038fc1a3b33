---
# Shared by all scenarios. They make no machines: tests/live/roles/test_roles.py gives them an inventory.
prerun: false
ansible:
  cfg:
    defaults:
      roles_path: ${MOLECULE_PROJECT_DIRECTORY}/..
      host_key_checking: true
      gathering: explicit
    privilege_escalation:
      become: true
    ssh_connection:
      pipelining: true
scenario:
  test_sequence: [prepare, converge, idempotence, verify]
