rewarp_unit_test(codegen LINK rewarp_codegen rewarp_ptx)
