---
argument_specs:
  main:
    short_description: Make, export and mount the folders that jobs share
    description:
      - The variables are the whole wanted state, so a run with none undoes earlier runs.
      - No file in the folders is ever deleted. The NFS packages must be installed.
    options:
      htcondor_shared_dirs_folders:
        type: list
        elements: path
        default: []
        description: Folders to make where they are missing, with the mode of /tmp.
      htcondor_shared_dirs_exports:
        type: dict
        default: {}
        description: Folder to a list of client addresses. Root is squashed.
      htcondor_shared_dirs_server:
        type: str
        default: ""
        description: The address that the mounts come from.
      htcondor_shared_dirs_mounts:
        type: list
        elements: path
        default: []
        description: >-
          The server's folders, each mounted at the same path when it is first used. The server
          need not be up yet.
      htcondor_shared_dirs_accounts:
        type: list
        elements: dict
        default: []
        description: Locked accounts that hold the ids of the server's users.
        options:
          name: {type: str, required: true, description: Also the name of its group.}
          uid: {type: int, required: true, description: The user id.}
          gid: {type: int, required: true, description: The group id.}
