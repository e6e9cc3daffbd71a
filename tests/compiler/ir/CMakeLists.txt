rewarp_unit_test(ir LINK rewarp_ptx rewarp_ir)
