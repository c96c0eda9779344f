- label: DomainSource
  description: A kind of data, such as CloudTrail or support tickets.
  properties:
    name: {unique: true}
    description: string

- label: DataStore
  description: A place that holds data, such as an index, a bucket or a database.
  properties:
    uri: {unique: true}
    name: string
    type: string
    description: string

- label: Semantic
  description: What a field means, whatever it is called.
  properties:
    name: {unique: true}
    description: string
