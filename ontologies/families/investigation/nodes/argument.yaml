- label: Source
  description: A document, a person or a query that can be cited.
  properties:
    name: {unique: true}
    url: string
    kind: string
    text: string
    published_at: datetime
    reliability: {enum: [low, medium, high]}

- label: Claim
  description: A statement that may be true. A counter-claim is one that CONTRADICTS another.
  properties:
    id: {unique: true}
    text: {required: true}
    confidence: float
    status:
      transitions:
        proposed: [supported, disputed, refuted, retracted]
        supported: [disputed, refuted, retracted]
        disputed: [supported, refuted, retracted]
        refuted: [disputed]
        retracted: []
