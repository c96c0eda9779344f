name: investigation
version: "1"
description: Questions, the entities in them, and claims with their sources and counter-claims.
