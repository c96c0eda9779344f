- type: USES
  endpoints:
    from: [Group, ThreatActor, Campaign, Software, Infrastructure, Technique]
    to: [Technique, Software, Infrastructure]
  properties: &relationship {id: string, description: string}

- type: MITIGATES
  endpoints: {from: [Mitigation], to: [Technique, Software, Vulnerability, Indicator]}
  properties: *relationship

- type: SUBTECHNIQUE_OF
  endpoints: {from: [Technique], to: [Technique]}
  properties: *relationship

- type: IN_TACTIC
  endpoints: {from: [Technique], to: [Tactic]}

- type: ATTRIBUTED_TO
  endpoints: {from: [Campaign, Group, ThreatActor], to: [Group, ThreatActor, Identity]}
  properties: *relationship

- type: TARGETS
  endpoints:
    from: [Group, ThreatActor, Campaign, Software, Technique]
    to: [Identity, Location, Vulnerability, Infrastructure]
  properties: *relationship

- type: INDICATES
  endpoints: {from: [Indicator], to: [Technique, Group, ThreatActor, Campaign, Software, Infrastructure]}
  properties: *relationship

- type: EXPLOITS
  endpoints: {from: [Software], to: [Vulnerability]}
  properties: *relationship

- type: ASSOCIATED_WITH
  description: Any other STIX relationship; `kind` says which.
  endpoints:
    from: &objects
      [Technique, Tactic, Group, ThreatActor, Campaign, Software, Infrastructure, Mitigation, Vulnerability,
       Identity, Location, Report, Indicator]
    to: *objects
  properties: {<<: *relationship, kind: string}
