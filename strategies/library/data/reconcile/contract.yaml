name: reconcile
description: >-
  Compares two sources row by row on a key: rows that only one has, fields that differ, and keys that are missing
  or repeated. 5, 5.0 and "5" are the same, and so is one moment in two time zones.
tags: [data, quality]

params:
  key: {type: list, required: true, description: The fields that identify a row.}
  left: {type: str, description: "For the shipped bindings: the first file or table."}
  right: {type: str, description: "For the shipped bindings: the second."}
  rename: {type: dict, default: {}, description: A field's name on the right to its name on the left.}
  ignore: {type: list, default: [], description: Fields not to compare.}
  tolerance: {type: float, default: 0, description: Numbers this close are equal. It does not apply to keys.}

requires:
  tables:
    left_rows:
      columns:
        record: {type: JSON, description: The whole row. Its path in a binding is `$`.}
    right_rows:
      columns:
        record: {type: JSON, description: The whole row. Its path in a binding is `$`.}
