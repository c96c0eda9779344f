from gateway.toolkit.feature import Feature

feature = Feature()
