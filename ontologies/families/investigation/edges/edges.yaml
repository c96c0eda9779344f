- type: SUPPORTS
  endpoints: {from: [Source, Finding, Claim], to: [Claim]}
  properties: {quote: string}

- type: CONTRADICTS
  endpoints: {from: [Source, Finding, Claim], to: [Claim]}
  properties: {quote: string}

- {type: CITES, endpoints: {from: [Finding, Claim, Source], to: [Source]}}
- {type: ABOUT, endpoints: {from: [Investigation, Finding, Claim], to: ["*"]}}
- {type: PART_OF, endpoints: {from: [Finding, Claim, Source], to: [Investigation]}}

- type: RELATED_TO
  endpoints: {from: [Entity], to: [Entity]}
  properties: {how: string, count: int}
