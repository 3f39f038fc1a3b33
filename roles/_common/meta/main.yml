---
# Outside a collection, Ansible finds modules only in a role's library and module_utils. Here they
# are links to plugins/ in a checkout, and folders in the wheel. The collection needs neither.
dependencies: []
