---
dependencies: [_common]
