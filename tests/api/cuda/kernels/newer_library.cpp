// A library whose only PTX is for compute_120, in the section where nvcc would put it.
asm(".section .nv_fatbin, \"a\"\n"
    ".balign 8\n"
    ".globl fatBinary\n"
    "fatBinary: .incbin \"newer.fatbin\"\n"
    ".text\n");
