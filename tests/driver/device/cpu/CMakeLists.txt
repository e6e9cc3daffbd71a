rewarp_unit_test(cpu LINK rewarp_device rewarp_ptx)
