from gateway.toolkit import Feature

feature = Feature("agents")
