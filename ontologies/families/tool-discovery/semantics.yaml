vocabulary:
  - {name: timestamp, description: When something happened.}
  - {name: ip_address, description: An IPv4 or IPv6 address.}
  - {name: hostname, description: The name of a machine.}
  - {name: identity, description: "A user, role or service account."}
  - {name: action, description: What was done.}
  - {name: outcome, description: "Whether it succeeded, or the error."}
  - {name: resource, description: What it was done to.}
