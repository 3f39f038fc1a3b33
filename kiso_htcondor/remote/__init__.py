"""Running commands on nodes."""

import warnings

# The paramiko that Kiso pins names ciphers that cryptography is retiring. No user can act on that.
warnings.filterwarnings("ignore", category=UserWarning, module=r"paramiko\.")
