# The verbs that the agent needs in the service cluster for what a definition asks of it.
# Validation, `render --rbac` and the chart all read this. `make generate` copies it into the chart.
copies: [get, list, watch, create, patch, delete]
statusOfCopies: [patch]
originals: [get, list, watch]
labelledNamespaces: [get, list, watch, patch]
selectedNamespaces: [list, watch]
referents: [list, watch]
relayedEvents: [list, watch]
seeds: [create]
removedNamespaces: [delete]
contentsOfNamespaces: [list]
