rewarp_unit_test(support LINK rewarp_support)
